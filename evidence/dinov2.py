"""`dbt-risk`'s features against Meta's own DINOv2 release, on real 2D images and a phantom volume.

It needs `pip install transformers`.
"""

import numpy as np
import torch
from density_base import DATA, OUT
from transformers import AutoModel

from mammokit import api
from mammokit.training.recipe import load_recipe

STATISTICS = (torch.mean, torch.std, torch.amin, torch.amax)


def main():
    reference = AutoModel.from_pretrained("facebook/dinov2-base", use_kernels=False).eval()
    preprocessing = load_recipe("dbt-risk").preprocessing
    volumes = {"kinds": ["tomosynthesis"], "height": 640, "slices": 4}
    archive = api.simulate(OUT / "one-exam", women=1, visits=1, **volumes)
    cohorts = {
        "ffdm": api.import_dataset("rsna", DATA / "dicom" / "rsna", out=OUT / "rsna-dicom"),
        "tomosynthesis": api.index(archive / "images", out=OUT / "one-exam-cohort"),
    }
    for kind, whole in cohorts.items():
        chosen = whole.images[whole.images["selected"] & whole.images["kind"].isin([kind])][:1]
        cohort, (scan,) = whole.with_table("images", chosen), whole.scans(chosen)
        frames = np.stack([each.pixels for each in preprocessing.frames(scan, range(scan.frames))])
        with torch.inference_mode():
            pixels = torch.from_numpy(frames)[:, None].expand(-1, 3, -1, -1)
            patches = reference(pixels).last_hidden_state[:, 1:].flatten(0, 1).double()
        theirs = torch.cat([statistic(patches, dim=0) for statistic in STATISTICS])
        for precision in ("float32", "bfloat16"):
            options = {"kinds": [kind], "precision": precision, "out": OUT / "features.parquet"}
            table = api.embed("dbt-risk", cohort, **options).filter(like="feature_")
            ours = torch.tensor(table.to_numpy(float)[0, : len(theirs)])
            error = (ours - theirs).norm() / theirs.norm()
            cosine = torch.cosine_similarity(ours, theirs, dim=0)
            print(f"| {kind} | {precision} | {error:.1e} | {cosine:.6f} |")


if __name__ == "__main__":
    main()
