"""The authors' checkpoints: their key names, what their shapes reveal, and their patch order."""

import re
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from torch import Tensor

from pathattn_lib.errors import InputError
from pathattn_lib.models.weights import read_weights
from pathattn_lib.slides.bag import Bag
from pathattn_lib.slides.hilbert import hilbert_order

# Applied in turn to each official key. Aliases and unused keys end as names that we lack.
_RENAMES = (
    (r"^module\.", ""),  # saved from DataParallel
    (r"^encoder_decoder\.(model\.)?", ""),
    (r"^wsi_mapping", "encoder.mapping"),
    (r"^att_embed\.0", "encoder.embedding"),
    (r"^attn_mem", "encoder.context"),
    (r"^memory_matrix", "memory.rows"),
    (r"^cmn", "memory"),
    (r"layer\.0\.global_token", "global_token"),
    (r"layer\.0\.region_encoder", "first_regions"),
    (r"layer\.0\.WSI_encoder", "whole_slide"),
    (r"layer\.1\.region_encoder", "second_regions"),
    (r"pooler\.attentive_pooling\.lin_proj", "pool_projection"),
    (r"pooler\.attentive_pooling\.v", "pool_score"),
    (r"pooler\.dense", "pool_output"),
    (r"^tgt_embed\.0\.lut", "decoder.embedding"),
    (r"^logit", "decoder.head"),
    (r"self_attn", "self_attention"),
    (r"src_attn", "cross_attention"),
    (r"sublayer\.(\d)\.norm", r"norms.\1"),
    *((rf"linears\.{i}", name) for i, name in enumerate(("query", "key", "value", "output"))),
    (r"w_1", "up"),
    (r"w_2", "down"),
    (r"a_2", "gain"),
    (r"b_2", "shift"),
)


def read_official(path: Path, region_size: int | None) -> tuple[dict[str, Tensor], dict[str, int]]:
    """The weights under our names, and the settings that their shapes give."""
    stored = read_weights(path)
    weights = {}
    for name, weight in stored.get("state_dict", stored).items():
        for pattern, new in _RENAMES:
            name = re.sub(pattern, new, name)
        weights[name] = weight
    if "att_embed.1.weight" in weights:
        raise InputError(
            f"{path} was trained with use_bn, whose official code normalises the wrong axis. "
            "Use a checkpoint trained with use_bn=0."
        )
    try:
        mapping_width, feature_width = weights["encoder.mapping.weight"].shape
        memory_rows, width = weights["memory.rows"].shape
        if region_size is None:
            table = weights["encoder.layer.0.position_embeddings.weight"]
            region_size = _region_size(len(table), path)
        return weights, {
            "feature_width": feature_width,
            "mapping_width": mapping_width,
            "width": width,
            "memory_rows": memory_rows,
            "feed_forward_width": len(weights["decoder.layers.0.feed_forward.up.weight"]),
            "vocabulary_size": len(weights["decoder.embedding.weight"]),
            "layers": sum(name.endswith("cross_attention.query.weight") for name in weights),
            "region_patches": region_size - 1,
        }
    except KeyError as error:
        raise InputError(
            f"{path} is not a whole HistGen checkpoint: it has no weights for {error}. Give "
            "model_best.pth as the official code saves it, or its state_dict as safetensors."
        ) from error


def _region_size(rows: int, path: Path) -> int:
    """A position table that nothing uses has ceil(100000 / region_size) + 1 rows."""
    sizes = np.arange(2, 100_001)
    fitting = sizes[-(-100_000 // sizes) + 1 == rows]
    if len(fitting) != 1:
        raise InputError(
            f"The shapes in {path} do not settle its region size. Pass region_size= as in training."
        )
    return int(fitting[0])


def official_order(bag: Bag) -> np.ndarray | None:
    """The permutation that puts a Hilbert-ordered bag in CLAM's order; None for any other bag.

    CLAM takes the tissue pieces as OpenCV lists them, the lowest top edge first, and each piece
    column by column. Here a piece is a set of patches that touch.
    """
    coords = bag.coords
    if coords is None or bag.patch_px is None or len(coords) != len(bag):
        return None
    if not np.array_equal(hilbert_order(coords), np.arange(len(bag))):
        return None
    touching = KDTree(coords).query_pairs(bag.patch_px + 1, p=np.inf, output_type="ndarray")
    graph = sparse.coo_array((np.ones(len(touching)), touching.T), shape=(len(bag), len(bag)))
    _, pieces = connected_components(graph, directed=False)
    x, y = coords.T
    _, met_at = np.unique(pieces[np.lexsort((x, y))], return_index=True)
    return np.lexsort((y, x, -met_at[pieces]))
