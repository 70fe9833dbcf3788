"""`--set`: settings from the command line, for every stage of a suite that they apply to."""

import dataclasses
import tomllib

from benchmarks.data.formulas import families_of
from benchmarks.parts import Term, registry, terms_of
from benchmarks.settings import Table, flattened, names_of, nested, require_known
from benchmarks.stage import Stage
from benchmarks.study.effects import Path, why_idle
from benchmarks.suite import Suite
from fdsl_gen import UsageError

_SHAPING = {("model",), ("size",), ("crop",), ("data",)}


def parsed(text: str) -> Table:
    """`KEY=VALUE` as TOML. A value that isn't TOML is text, as a shell drops quotes."""
    key, equals, value = text.partition("=")
    for line in (text, f"{key}='''{value}'''") if equals else ():
        try:
            return tomllib.loads(line)
        except tomllib.TOMLDecodeError:
            continue
    raise UsageError(f"--set takes KEY=VALUE, such as lr=0.1 or terms.augment.zoom=2, not {text!r}")


def with_settings(suite: Suite, tables: list[Table], targets: list[str]) -> Suite:
    """The suite with these settings in every stage that they apply to. One that applies to none is refused."""
    settings = {path: value for table in tables for path, value in flattened(table).items()}
    places = [(row, number) for row in range(len(suite.rows)) for number in range(len(suite.rows[row].stages))]
    stages = {place: suite.rows[place[0]].stages[place[1]] for place in places}
    target = (targets or [suite.target])[0]
    # These go in first and together, as they decide where the others apply.
    shaping = {path[0]: settings.pop(path) for path in list(settings) if path in _SHAPING}
    stages = {place: stage.stating(shaping) for place, stage in stages.items()}
    for path, value in sorted(settings.items(), key=lambda pair: pair[0][0] != "terms"):
        require_known(path[0], names_of(Stage), "setting")
        change = nested(path, value)
        reasons = {place: _why_not(path, change, stage, place[1] == 0, target) for place, stage in stages.items()}
        chosen = [place for place in places if not reasons[place]]
        if not chosen:
            raise UsageError(f"the setting {'.'.join(path)} can have no effect: {next(iter(reasons.values()))}")
        for place in [place for place in chosen if _is_meant(path, stages[place])] or chosen:
            stages[place] = _keeping_labels(stages[place], path).stating(change)
    rows = [
        dataclasses.replace(row, stages=[stages[i, number] for number in range(len(row.stages))])
        for i, row in enumerate(suite.rows)
    ]
    return dataclasses.replace(suite, rows=rows)


def _why_not(path: Path, change: Table, stage: Stage, first: bool, target: str) -> str:
    stage = stage.stating(change)
    if path[0] == "terms" and path[1:] and "unlabelled" in _needs(path[1]) and not stage.unlabelled:
        return f"{path[1]} needs `unlabelled` data"
    return why_idle(path, dataclasses.replace(stage, data=target) if stage.data == "target" else stage, first)


def _needs(term: str) -> tuple[str, ...]:
    return registry(Term)[term].needs if term in registry(Term) else ()


def _is_meant(path: Path, stage: Stage) -> bool:
    """A term's setting is meant for the stages that have it, and `per_class` for those with a limited stock of
    labels. Only if there are none does it go to the others.
    """
    if path[0] == "terms" and path[1:]:
        return path[1] in terms_of(stage)
    if path[0] == "evaluators" and path[1:]:
        return path[1] in stage.evaluators
    return path[0] != "per_class" or not families_of(stage.data)


def _keeping_labels(stage: Stage, path: Path) -> Stage:
    """A loss that is set from outside adds to `labels`, and doesn't replace it."""
    if path[0] == "terms" and "labels" in terms_of(stage):
        return dataclasses.replace(stage, terms={"labels": {}} | stage.terms)
    return stage
