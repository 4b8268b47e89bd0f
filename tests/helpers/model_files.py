"""Model files taken apart and put together again, for the tests that damage them."""

import io
import json
import zipfile

from saved_models import FOLDER, FUNCTIONS

from skcrf._estimators.saving import load_bytes


def fixture(name):
    return (FOLDER / "format1" / f"{name}.skcrf").read_bytes()


def unpacked(name):
    with zipfile.ZipFile(io.BytesIO(fixture(name))) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    return json.loads(members.pop("model.json")), members


def packed(document, members, method=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for member, content in {"model.json": json.dumps(document), **members}.items():
            archive.writestr(member, content)
    return buffer.getvalue()


def load(content):
    return load_bytes(content, "FILE", FUNCTIONS)[0]


def places_in(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, (dict, list)):
            yield from places_in(child)
