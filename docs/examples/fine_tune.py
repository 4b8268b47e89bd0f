"""Fine-tune a Hugging Face encoder with a CRF on top, save it, and tag with the saved model.

python fine_tune.py FOLDER
"""

import sys

import torch
from transformers import AutoTokenizer, BertModel, BertPreTrainedModel

from skcrf import metrics
from skcrf.datasets import load_sample
from skcrf.torch import CRF


class BertWithCRF(BertPreTrainedModel):
    def __init__(self, config):
        super().__init__(config)
        self.bert = BertModel(config, add_pooling_layer=False)
        self.output = torch.nn.Linear(config.hidden_size, config.num_labels)
        self.crf = CRF(config.num_labels, batch_first=True, labels=config.id2label, constraints="bio")
        self.post_init()

    def forward(self, input_ids, attention_mask, token_type_ids=None):
        return self.output(self.bert(input_ids, attention_mask, token_type_ids).last_hidden_state)


def encode(sentences):
    """The network's input, and a mask that marks the first piece of each word."""
    batch = tokenizer(sentences, is_split_into_words=True, padding=True, return_tensors="pt")
    first_pieces = torch.zeros_like(batch.input_ids, dtype=torch.bool)
    for row, words in enumerate(sentences):
        first_pieces[row, [batch.word_to_tokens(row, word).start for word in range(len(words))]] = True
    return batch, first_pieces


X, y = load_sample()
labels = sorted({label for row in y for label in row})
name = "sentence-transformers/all-MiniLM-L6-v2"
tokenizer = AutoTokenizer.from_pretrained(name)
torch.manual_seed(0)
# Two of the six layers keep this example quick. Use them all for real work.
model = BertWithCRF.from_pretrained(name, id2label=dict(enumerate(labels)), num_hidden_layers=2).train()
model.bert.embeddings.requires_grad_(False)

# The new layers need a far higher learning rate than the pretrained ones.
new = [*model.output.parameters(), *model.crf.parameters()]
optimiser = torch.optim.AdamW([{"params": model.bert.parameters(), "lr": 3e-4}, {"params": new, "lr": 1e-2}])
for start in range(0, 248, 8):
    batch, first_pieces = encode(X[start : start + 8])
    tags = torch.full_like(batch.input_ids, -100)
    tags[first_pieces] = torch.tensor([labels.index(label) for row in y[start : start + 8] for label in row])
    loss = -model.crf(model(**batch), tags, reduction="mean")
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
model.save_pretrained(sys.argv[1])

saved = BertWithCRF.from_pretrained(sys.argv[1])
batch, first_pieces = encode(X[248:])
with torch.no_grad():
    paths = saved.crf.decode(saved(**batch), first_pieces)
predicted = [[saved.config.id2label[tag] for tag in path] for path in paths]
print(f"F1 on held-out sentences: {metrics.span_f1_score(y[248:], predicted):.2f}")
