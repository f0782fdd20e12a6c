"""The C-indices in Tables 2 and 3 of the LMV-Net paper, on EMBED and on CSAW-CC."""

C_LMV = {
    "mirai-frozen": (0.598, 0.714),
    "mirai": (0.691, 0.723),
    "vmra-mar": (0.724, 0.727),
    "oa-breacr": (0.723, 0.616),
    "img-feat-align": (0.747, 0.704),
    "lmv-net-frozen": (0.783, 0.734),
    "lmv-net": (0.814, 0.744),
    "current-repeated": (0.778, 0.730),
    "zero-padded": (0.775, 0.722),
    "one-view": (0.708, 0.733),
    "same-view": (0.774, 0.722),
    "no-attention": (0.728, 0.695),
    "fused-only": (0.801, 0.733),
}
