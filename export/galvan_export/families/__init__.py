"""One module for each family of encoders that has a tuned graph."""

from galvan_export.families import albert, bert, distilbert, electra, modernbert, mpnet, roberta

FAMILIES = {
    "bert": bert.FAMILY,
    "electra": electra.FAMILY,
    "roberta": roberta.FAMILY,
    "xlm-roberta": roberta.FAMILY,
    "mpnet": mpnet.FAMILY,
    "albert": albert.FAMILY,
    "distilbert": distilbert.FAMILY,
    "modernbert": modernbert.FAMILY,
}
"""The families, by a config's `model_type`."""
