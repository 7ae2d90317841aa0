"""The ranks of `test_accelerate.py`: plain torch.distributed, Accelerate and the Trainer."""

import itertools
import logging
import sys
import warnings
from pathlib import Path

import accelerate
import torch
import transformers

import dspack
import two_ranks
from two_ranks import BUDGET_KINDS, EPOCHS, EVALUATED, KINDS, ROWS, make

EARLY = make(Path(sys.argv[1]), "loader")


def steps(loader, most=None):
    seen = []
    for batch in itertools.islice(loader, most):
        # As a step of training does, which hangs unless the ranks have as many batches.
        torch.distributed.all_reduce(torch.ones(1))
        seen.append(batch["n"].tolist())
    return seen


def prepared(folder, kind, way, **options):
    loader = make(folder, kind, **options)
    return accelerate.Accelerator(cpu=True).prepare(loader) if way == "accelerate" else loader


def made_early(folder):
    torch.distributed.init_process_group("gloo")
    return [steps(EARLY) for _ in range(EPOCHS)]


def train(folder, kind, way):
    loader, epochs = prepared(folder, kind, way), []
    for _ in range(EPOCHS):
        if torch.distributed.get_rank() == 0:
            next(iter(loader))
        epochs.append(steps(loader))
        assert kind in BUDGET_KINDS or len(epochs[-1]) == len(loader)
    return epochs


def cut_short(folder, kind, way):
    loader = prepared(folder, kind, way)
    return [steps(loader, 2) for _ in range(EPOCHS)]


def evaluate(folder, kind, way):
    loader = prepared(folder, kind, way, shuffle=False)
    return [steps(loader) for _ in range(EPOCHS)]


def gather(folder, kind, how):
    pack = dspack.open(folder / "rows.dspack").select("n")[: EVALUATED + (how == "divisible")]
    options = {"world_size": 1} if how == "undivided" else {}
    options |= {"remainder": "even"} if how == "objects" else {}
    if kind == "sampler":
        sampler = dspack.Sampler(pack, shuffle=False, **options)
        loader = torch.utils.data.DataLoader(pack, 4, sampler=sampler)
    else:
        sampler = dspack.Sampler(pack, shuffle=False, batch_size=4, **options)
        loader = torch.utils.data.DataLoader(pack, batch_sampler=sampler)
    accelerator = accelerate.Accelerator(cpu=True)
    loader, gathered = accelerator.prepare(loader), []
    for batch in loader:
        rows = batch["n"].tolist() if how == "objects" else batch["n"]
        gathered += map(int, accelerator.gather_for_metrics(rows))
    return sorted(gathered), loader.total_batch_size


def refused(folder, option):
    config = accelerate.DataLoaderConfiguration(**{option: True})
    accelerator = accelerate.Accelerator(cpu=True, dataloader_config=config)
    return steps(accelerator.prepare(make(folder, "sampler")))


def resume(folder, kind, way):
    """By Accelerate's own checkpoints, or by its `skip_first_batches`."""

    def start():
        accelerator, loader = accelerate.Accelerator(cpu=True), make(folder, kind)
        ours = loader if kind == "loader" else loader.batch_sampler.sampler
        accelerator.register_for_checkpointing(ours)
        return accelerator, accelerator.prepare(loader), ours

    accelerator, loader, _ = start()
    unbroken, saved = [], {}
    for epoch in range(EPOCHS):
        unbroken.append([])
        for done, batch in enumerate(loader, 1):
            unbroken[-1].append(batch["n"].tolist())
            if epoch == 1 and done in (2, 6):
                saved[f"step {done}"] = 6 + done
                accelerator.save_state(folder / f"step {done}")
        if epoch == 1:
            saved["end"] = 12
            accelerator.save_state(folder / "end")
    accelerator.wait_for_everyone()
    resumed = {}
    for name, done in saved.items():
        accelerator, loader, ours = start()
        if way == "state":
            accelerator.load_state(folder / name)
            epochs = [steps(loader) for _ in range(ours.epoch, EPOCHS)]
        else:
            loader.set_epoch(done // 6)
            epochs = [steps(accelerator.skip_first_batches(loader, done % 6))]
            epochs += [steps(loader) for _ in range(done // 6 + 1, EPOCHS)]
        resumed[name] = done, epochs
    return {"unbroken": unbroken, "resumed": resumed}


def drift(folder, kind, cause):
    rank = torch.distributed.get_rank()
    loader = make(folder, kind, seed=rank * (cause == "seed"))
    if rank == 0 and cause != "seed":
        list(itertools.islice(loader, 3))
    torch.distributed.barrier()
    if cause != "no collective":
        return steps(loader)
    # The rank that ends last finds it.
    try:
        return len(list(loader))
    finally:
        torch.distributed.barrier()


def out_of_step(folder):
    """Without collective calls, one rank may be epochs ahead of the other."""
    loader, rank = make(folder, "loader"), torch.distributed.get_rank()
    store = torch.distributed.distributed_c10d._get_default_store()
    if rank == 1:
        store.wait(["rank 0 is done"])
    epochs = [[batch["n"].tolist() for batch in loader] for _ in range(EPOCHS)]
    store.set(f"rank {rank} is done", "")
    return epochs


class Recording(transformers.Trainer):
    """Each row's tokens are its number."""

    def training_step(self, model, inputs, *others):
        self.trained.append(inputs["input_ids"][:, 0].tolist())
        if isinstance(inputs, dspack.Batch):
            assert inputs.indices.tolist() == self.trained[-1]
        return super().training_step(model, inputs, *others)

    def get_train_dataloader(self):
        return self.loader or super().get_train_dataloader()


def only_inputs(batch):
    del batch["input_ids_lengths"], batch["labels_lengths"]
    return batch


def trainer_of(folder, kind):
    rows = dspack.open(folder / "rows.dspack")
    tokens = rows.map(lambda row: row["tokens"] if kind == "budget_loader" else [row["n"]] * 3)
    path = folder / f"{kind}-{torch.distributed.get_rank()}.dspack"
    pack = dspack.write(path, ({"input_ids": it, "labels": it} for it in tokens), overwrite=True)
    config = transformers.GPT2Config(vocab_size=256, n_positions=32, n_embd=4, n_layer=1, n_head=1)
    arguments = transformers.TrainingArguments(
        folder / kind,
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=4,
        per_device_eval_batch_size=4,
        save_steps=4,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
    )
    trainer = Recording(
        transformers.GPT2LMHeadModel(config),
        arguments,
        train_dataset=pack[:ROWS],
        eval_dataset=pack[:EVALUATED],
    )
    trainer.trained, trainer.loader = [], None
    options = {"shuffle": True, "output": "torch", "transform": only_inputs}
    if kind == "loader":
        trainer.loader = dspack.Loader(pack[:ROWS], 4, **options)
    elif kind == "budget_loader":
        trainer.loader = dspack.Loader(pack, **options, **two_ranks.BUDGET | {"length": "labels"})
    elif kind == "batch_sampler":
        sampler = dspack.Sampler(pack[:ROWS], batch_size=4)
        collate = transformers.default_data_collator
        loader = torch.utils.data.DataLoader(pack, batch_sampler=sampler, collate_fn=collate)
        trainer.loader = trainer.accelerator.prepare(loader)
    return trainer


def trainer(folder, kind):
    first = trainer_of(folder, kind)
    first.train()
    per_epoch = len(first.trained) // EPOCHS
    unbroken = [first.trained[epoch * per_epoch :][:per_epoch] for epoch in range(EPOCHS)]
    resumed = {}
    for done in (4, per_epoch // 4 * 4 + 4, 2 * per_epoch // 4 * 4):
        later = trainer_of(folder, kind)
        later.args.save_strategy = "no"
        later.train(str(folder / kind / f"checkpoint-{done}"))
        resumed[done] = done, [later.trained]
    starts = first.eval_dataset.map(lambda row: {name: it[:1] for name, it in row.items()})
    predicted = first.predict(starts).label_ids[:, 0].tolist()
    return {"unbroken": unbroken, "resumed": resumed, "predicted": predicted}


def trainer_evaluates_a_loader(folder):
    evaluating = trainer_of(folder, "pack")
    loader = dspack.Loader(evaluating.eval_dataset, 4, output="torch", transform=only_inputs)
    return evaluating.evaluation_loop(loader, "Evaluation").num_samples


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    ways, gathered = ("torch", "accelerate"), ("divisible", "default", "undivided", "objects")
    scenarios = [(made_early,), (out_of_step,)]
    scenarios += itertools.product([train], KINDS + BUDGET_KINDS, ways)
    scenarios += itertools.product([cut_short], KINDS, ways)
    scenarios += itertools.product([evaluate], KINDS + BUDGET_KINDS, ["torch"])
    scenarios += [(evaluate, "loader", "accelerate")]
    scenarios += itertools.product([gather], KINDS[1:3], gathered)
    scenarios += itertools.product([refused], ["split_batches", "dispatch_batches"])
    scenarios += itertools.product([resume], KINDS, ["state", "skip"])
    scenarios += itertools.product([trainer], ["pack", "loader", "budget_loader", "batch_sampler"])
    scenarios += [(trainer_evaluates_a_loader,)]
    scenarios += itertools.product([drift], KINDS[:3], ["extra pass", "seed", "no collective"])
    two_ranks.report(Path(sys.argv[1]), scenarios)
