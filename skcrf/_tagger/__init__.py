"""Models inside Pipelines, searches and other wrappers, and the Tagger that reaches them."""

from .tagger import Tagger
