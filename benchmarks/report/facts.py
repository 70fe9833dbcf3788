"""What a row ran: its data, model and budget, stage by stage."""

from typing import Any, NamedTuple

from benchmarks.results.types import Entry, Outcome


class StageFacts(NamedTuple):
    data: str
    amount: list[str]  # of the data, and whatever else the stage reads
    weights: str  # that it starts from, if they are neither random nor the last stage's
    batch: int
    optimizer: str
    lr: float
    weight_decay: float
    seeds: int  # 1 where the row's seeds share it
    outcome: Outcome  # of the first seed


def stages(row: Entry) -> list[StageFacts]:
    """Up to the first stage that diverged."""
    found = []
    for number, (record, outcome) in enumerate(zip(row.stages, row.runs[0] if row.runs else [], strict=False), 1):
        settings, chosen = record.settings, outcome.chosen
        amount = _amount(record.data.get("train", {}), row.labelled if number == len(row.stages) else None)
        if settings["per_class"]:
            amount.append(f"at most {settings['per_class']:,} a class")
        if "unlabelled" in record.data:
            amount.append(f"{row.unlabelled:,} unlabelled from {_named(settings['unlabelled'], row)}")
        lr, decay = (chosen.lr, chosen.weight_decay) if chosen else (settings["lr"], settings["weight_decay"])
        if settings.get("lr_batch"):
            lr *= settings["batch"] / settings["lr_batch"]
        data = _named(settings["data"], row)
        seeds = len({run[number - 1].seed for run in row.runs if len(run) >= number})
        optimizer = chosen.optimizer if chosen else settings["optimizer"]
        weights, batch = settings["weights"], settings["batch"]
        found.append(StageFacts(data, amount, weights, batch, optimizer, lr, decay, seeds, outcome))
    return found


def tested_on(row: Entry) -> str:
    settings = row.stages[-1].settings
    return _named(settings["test"] or settings["data"], row)


def departures(rows: list[Entry]) -> list[str]:
    """How the rows that cite a paper differ from its runs. A difference that not all of them have names its rows."""
    cited, found = [row for row in rows if row.published], []
    for text in dict.fromkeys(text for row in cited for text in row.differences):
        names = [row.name for row in cited if text in row.differences]
        found.append(text if len(names) == len(cited) else f"{text} ({', '.join(dict.fromkeys(names))})")
    return found


def _named(data: str, row: Entry) -> str:
    return row.target if data == "target" else data


def _amount(recipe: dict[str, Any], images: int | None) -> list[str]:
    """A row counts its last stage's images. An earlier stage has only its recipe, which may not say."""
    if {"categories", "instances"} <= recipe.keys():
        return [f"{recipe['categories']:,} categories of {recipe['instances']:,} images"]
    if "parts" in recipe:
        return [" + ".join(text for part in recipe["parts"] for text in _amount(part, None))]
    count = recipe.get("count") if images is None else images
    return [f"{count:,} images"] if count else []
