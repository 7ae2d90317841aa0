"""The ranks of `test_lightning.py`. torchrun starts them, or else Lightning's own launcher."""

import logging
import os
import sys
import warnings
from pathlib import Path

import torch

import two_ranks
from two_ranks import BUDGET_KINDS, EPOCHS, KINDS, make

# One launcher is tried with each of the two packages.
if "TORCHELASTIC_RUN_ID" in os.environ:
    import lightning.pytorch as pl
else:
    import pytorch_lightning as pl


class Recorder(pl.LightningModule):
    def __init__(self, loader=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.loader = loader
        self.trained, self.evaluated, self.attributes = {}, {}, []

    def train_dataloader(self):
        return self.loader()

    def training_step(self, batch, number):
        self.trained.setdefault(self.current_epoch, []).append(batch["n"].tolist())
        if hasattr(batch, "indices"):
            self.attributes.append([batch.epoch, batch.indices.tolist()])
        return self.weight.sum()

    def validation_step(self, batch, number):
        # As `sync_dist` does, which hangs unless the ranks have as many batches.
        torch.distributed.all_reduce(torch.ones(1))
        if not self.trainer.sanity_checking:
            self.evaluated.setdefault(self.current_epoch, []).append(batch["n"].tolist())

    def predict_step(self, batch, number):
        return batch["n"].tolist()

    def configure_optimizers(self):
        # As for a schedule. It makes Lightning set its loader up before it loads a checkpoint.
        if self.loader is not None:
            self.steps = self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), lr=0)


class Saver(pl.Callback):
    """Saves in the second epoch: after its second step, its last, its validation and its end."""

    def __init__(self, folder):
        self.folder, self.steps_done = folder, {}

    def save(self, trainer, name):
        if trainer.current_epoch == 1:
            self.steps_done[name] = trainer.global_step
            trainer.save_checkpoint(self.folder / f"{name}.ckpt")

    def on_train_batch_end(self, trainer, module, outputs, batch, number):
        if number == 1 or trainer.is_last_batch:
            self.save(trainer, "last step" if trainer.is_last_batch else "middle")

    def on_validation_end(self, trainer, module):
        self.save(trainer, "validation")

    def on_train_epoch_end(self, trainer, module):
        self.save(trainer, "end")


def trainer(**options):
    quiet = dict.fromkeys(["enable_checkpointing", "enable_progress_bar", "logger"], False)
    options = {"max_epochs": EPOCHS, "enable_model_summary": False, **quiet, **options}
    return pl.Trainer(accelerator="cpu", devices=2, strategy="ddp", **options)


def made_early(folder):
    """Before there is a process group, and in Lightning's first process before there is a job."""
    loader, model = make(folder, "loader"), Recorder()
    assert len(next(iter(loader))["n"]) == 4 <= len(loader)
    trainer().fit(model, loader)
    return [*model.trained.values()]


def fit(folder, kind):
    model = Recorder(lambda: make(folder, kind))
    evaluation = make(folder, kind, shuffle=False)
    model.val_dataloader = lambda: evaluation
    trainer().fit(model)
    found = {"trained": [*model.trained.values()], "evaluated": [*model.evaluated.values()]}
    return found | {"steps": model.steps}


def limited(folder, kind):
    model = Recorder()
    trainer(limit_train_batches=2).fit(model, make(folder, kind))
    return [*model.trained.values()]


def overfit(folder):
    model = Recorder()
    trainer(overfit_batches=2).fit(model, make(folder, "loader"))
    return [*model.trained.values()]


def attributes(folder):
    model = Recorder()
    trainer(precision="64-true").fit(model, make(folder, "loader"))
    return model.attributes, [[epoch, it] for epoch, own in model.trained.items() for it in own]


def predict(folder, kind):
    return [trainer().predict(Recorder(), make(folder, kind, shuffle=False))]


def undivided(folder, kind):
    model = Recorder()
    trainer().fit(model, make(folder, kind, world_size=1))
    return [*model.trained.values()]


def resume(folder, kind, way):
    options = {"max_epochs": -1, "max_steps": 6 * EPOCHS} if way == "max_steps" else {}

    def train(checkpoint=None, **more):
        model = Recorder((lambda: make(folder, kind)) if way == "schedule" else None)
        loaders = [] if way == "schedule" else [make(folder, kind)]
        loaders += [make(folder, "loader", shuffle=False)] * (way == "validation")
        trainer(**options, **more).fit(model, *loaders, ckpt_path=checkpoint)
        return [*model.trained.values()]

    saver = Saver(folder)
    unbroken, saved = train(callbacks=saver), saver.steps_done.items()
    resumed = {name: [done, train(folder / f"{name}.ckpt")] for name, done in saved}
    return {"unbroken": unbroken, "resumed": resumed}


def fabric(folder, kind):
    from lightning.fabric import Fabric

    started = Fabric(accelerator="cpu", devices=2, strategy="ddp")
    started.launch()
    loader = started.setup_dataloaders(make(folder, kind))
    if started.global_rank == 0:
        next(iter(loader))
    return [[batch["n"].tolist() for batch in loader] for _ in range(EPOCHS)]


RESUMED = [(kind, "plain") for kind in [*KINDS, *BUDGET_KINDS, "stateful"]]
RESUMED += [(it, way) for it in ("loader", "workers") for way in ("max_steps", "schedule")]
RESUMED += [("loader", "validation"), ("batch_sampler", "validation")]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    scenarios = [(made_early,), *((fit, kind) for kind in KINDS + BUDGET_KINDS)]
    if pl.__name__ == "lightning.pytorch":
        scenarios += [(resume, *it) for it in RESUMED] + [(attributes,), (overfit,)]
        scenarios += [(it, kind) for it in (limited, predict) for kind in KINDS[:3]]
        scenarios += [(it, kind) for it in (undivided, fabric) for kind in KINDS[1:3]]
    else:
        scenarios += [(resume, "loader", "plain"), (resume, "workers", "plain")]
    two_ranks.report(Path(sys.argv[1]), scenarios)
