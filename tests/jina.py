"""Jina's version 2, which transformers lacks, put together from transformers' BERT and BLOOM."""

import torch
import transformers
from safetensors.torch import save_file
from transformers.models.bloom.modeling_bloom import build_alibi_tensor


class FeedForward(torch.nn.Module):
    def __init__(self, config):
        super().__init__()
        width = config.hidden_size
        self.gated_layers = torch.nn.Linear(width, 2 * config.intermediate_size, bias=False)
        self.wo = torch.nn.Linear(config.intermediate_size, width)
        self.layernorm = torch.nn.LayerNorm(width, eps=config.layer_norm_eps)

    def forward(self, rows):
        activated, plain = self.gated_layers(rows).chunk(2, dim=-1)
        return self.layernorm(rows + self.wo(torch.nn.functional.gelu(activated) * plain))


class Jina(transformers.BertModel):
    def __init__(self, config):
        super().__init__(config, add_pooling_layer=False)
        self.embeddings.position_embeddings.requires_grad_(False).weight.zero_()
        for layer in self.encoder.layer:
            del layer.intermediate, layer.output
            layer.mlp = FeedForward(config)
            layer.feed_forward_chunk = layer.mlp.forward

    def forward(self, input_ids, attention_mask, **_):
        heads = self.config.num_attention_heads
        slopes = build_alibi_tensor(torch.ones(1, 2), heads, torch.float32)[:, :, 1:]
        positions = torch.arange(input_ids.shape[1])
        bias = -slopes * (positions[:, None] - positions).abs()  # [heads, queries, keys]
        padding = (1.0 - attention_mask[:, None, None, :]) * -1e30
        return super().forward(input_ids, attention_mask=bias + padding)

    def save_as_published(self, folder):
        weights = {name: tensor.contiguous() for name, tensor in self.state_dict().items()}
        del weights["embeddings.position_embeddings.weight"]
        settings = {
            "position_embedding_type": "alibi",
            "feed_forward_type": "geglu",
            "architectures": ["JinaBertForMaskedLM"],
            "auto_map": {"AutoModel": "modeling_bert.JinaBertModel"},
        }
        transformers.BertConfig.from_dict(self.config.to_dict() | settings).save_pretrained(folder)
        save_file(weights, folder / "model.safetensors")
