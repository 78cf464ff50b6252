"""Reads a config's rotary positions (RoPE), with the scalings that stretch them to longer texts."""

import math

import numpy as np
from numpy.typing import NDArray

from galvan_core.bundle.architecture import RopeScaling
from galvan_export.families.family import Fields, UnsupportedError
from galvan_export.tasks.task import Config

Frequencies = NDArray[np.float64]


def head_width(config: Config) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def rope(config: Config) -> Fields:
    """Return a layer's RoPE fields, in a model whose layers all have the same."""
    # transformers 5 saves `rope_parameters`, and earlier versions save two settings.
    stated = config.get("rope_scaling") or config.get("rope_parameters") or {}
    return rope_from(config, {"rope_theta": config["rope_theta"]} | stated)


def rope_from(config: Config, parameters: Config) -> Fields:
    """Return a layer's RoPE fields, given parameters as transformers 5 saves them."""
    width = head_width(config)
    rotated_share = parameters.get("partial_rotary_factor", config.get("partial_rotary_factor"))
    if rotated_share not in (None, 1):
        raise UnsupportedError(f"partial_rotary_factor = {rotated_share!r}")
    if width % 2:
        raise UnsupportedError(f"rotary positions in heads of width {width}")
    theta = float(parameters["rope_theta"])
    frequencies = theta ** -(np.arange(0, width, 2) / width)
    kind = parameters.get("rope_type", parameters.get("type", "default"))
    magnitude = 1.0
    match kind:
        # Dynamic scaling begins only past the last position, and then depends on the batch.
        case "dynamic" if config["length_limit"] > config.get("max_position_embeddings", math.inf):
            limit = config["max_position_embeddings"]
            raise UnsupportedError(f"dynamic RoPE scaling past {limit} (give --max-length {limit})")
        case "default" | "dynamic":
            return {"rope_theta": theta}
        case "linear":
            divisors = np.full(len(frequencies), parameters["factor"])
        case "ntk" if parameters.get("mixed_b") is None:
            # GTE multiplies the base by the factor, and then divides by one more step of it.
            divisors = parameters["factor"] ** (np.arange(2, width + 2, 2) / width)
        case "llama3":
            divisors = _llama3_divisors(
                frequencies, parameters, _trained_length(config, parameters)
            )
        case "yarn" if not parameters.get("mscale_all_dim"):
            trained_length = _trained_length(config, parameters)
            factor = parameters["factor"] or config["max_position_embeddings"] / trained_length
            divisors = _blend(factor, _yarn_shares(width, parameters, trained_length))
            magnitude = parameters.get("attention_factor") or 1 + 0.1 * math.log(max(factor, 1))
        case _:
            raise UnsupportedError(f"the RoPE scaling {kind!r}, with {parameters}")
    scaling = RopeScaling(divisors=divisors.tolist(), magnitude=magnitude)
    return {"rope_theta": theta, "rope_scaling": scaling}


def _trained_length(config: Config, parameters: Config) -> int:
    key = "original_max_position_embeddings"
    return int(config.get(key) or parameters.get(key) or config["max_position_embeddings"])


def _blend(factor: float, slowed_shares: Frequencies) -> Frequencies:
    """Return the divisors that slow the given share of each frequency by the factor."""
    shares = np.clip(slowed_shares, 0, 1)
    return np.asarray(1 / (1 - shares + shares / factor))


def _llama3_divisors(frequencies: Frequencies, parameters: Config, length: int) -> Frequencies:
    """Only the channels that made few turns in the trained length are slowed."""
    turns = length * frequencies / (2 * math.pi)
    few = parameters["low_freq_factor"]
    many = parameters["high_freq_factor"]
    return _blend(parameters["factor"], (many - turns) / max(many - few, 1e-9))


def _yarn_shares(width: int, parameters: Config, length: int) -> Frequencies:
    """YaRN (Peng et al. 2023) has the same idea, but its ramp is linear in the channel."""

    def channel_with(turns: float) -> float:
        return width / 2 * math.log(length / (2 * math.pi * turns), parameters["rope_theta"])

    first = channel_with(parameters.get("beta_fast") or 32)
    last = channel_with(parameters.get("beta_slow") or 1)
    if parameters.get("truncate", True):
        first = math.floor(first)
        last = math.ceil(last)
    first = max(first, 0)
    last = min(last, width - 1)
    return (np.arange(width // 2) - first) / (last - first or 0.001)
