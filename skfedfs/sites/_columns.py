"""Agreeing on columns and labels by name, from what each site may say about its file."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils import Bunch

from skfedfs._rows import has_nan
from skfedfs.federation import MalformedPacketError
from skfedfs.tables import (
    agree_on_names,
    align,
    covered,
    doubt_spellings,
    explain,
    listed,
    match,
    origins,
)

Description: TypeAlias = dict[str, Any]

#: The reading options that a site tells. They hold no line number and no column that it leaves out.
_TOLD_OPTIONS = {
    *("labels", "categorical", "missing", "unrecorded", "dictionary", "variables", "sheet"),
    *("tag_separator", "delimiter", "decimal", "encoding", "header", "accept"),
}


def describe(data: Bunch, *, private: bool, ask_features: bool, ask_labels: bool) -> Description:
    """Say which columns and labels a loaded file has, and how it was read.

    Unless a dictionary declares them, categories, the columns that a numbered file uses, and tags
    are found in the rows. They are told only if asked for, and never under privacy, where nothing
    here depends on what the rows hold.
    """
    declared, options = bool(data.get("declared")), data.get("options", {})
    description = {
        "feature_names": list(data.feature_names),
        "categories": {column: list(levels) for column, levels in data.categories.items()},
        "numbered_columns": bool(data.numbered_columns),
        "target_names": list(data.target_names),
        "label_categories": {c: list(v) for c, v in data.get("label_categories", {}).items()},
        "labels_from_tags": bool(data.labels_from_tags),
        "declared": declared,
        "unrecorded": list(data.get("unrecorded", ())),
        "lacks": sorted({name for names in data.get("lacking", {}).values() for name in names}),
        "label_gaps": not private and has_nan(data.target),
        "weighted": data.get("sample_weight") is not None,
        "reading": {name: value for name, value in options.items() if name in _TOLD_OPTIONS},
    }
    if not declared and (private or not ask_features):
        description["feature_names"] = [] if data.numbered_columns else _columns(description)
        description["categories"] = {column: [] for column in data.categories}
    if not declared and (private or not ask_labels):
        description["target_names"] = [] if data.labels_from_tags else _labels(description)
        description["label_categories"] = {c: [] for c in data.get("label_categories", ())}
    return description


def check_description(description: Any) -> Description:
    """Check the form of a description that came over the wire."""
    match description:
        case {
            "feature_names": features,
            "categories": dict(categories),
            "numbered_columns": bool(),
            "target_names": labels,
            "label_categories": dict(classes),
            "labels_from_tags": bool(),
            "declared": bool(),
            "unrecorded": list(patterns),
            "lacks": lacks,
            "label_gaps": bool(),
            "reading": dict(options),
        } if (
            all(map(are_names, [features, labels, lacks, *categories.values(), *classes.values()]))
            and all(isinstance(pattern, str | dict) for pattern in patterns)
            and options.keys() <= _TOLD_OPTIONS
            and isinstance(options.get("dictionary", {}), dict)  # a text would be opened as a path
        ):
            return description
    raise MalformedPacketError("the description of the columns is malformed")


def are_names(names: Any) -> bool:
    """Tell whether `names` is a list of distinct strings."""
    return (
        isinstance(names, list)
        and all(isinstance(name, str) for name in names)
        and len(set(names)) == len(names)
    )


def may_lack_labels(patterns: Sequence[Any], features: Sequence[str]) -> bool:
    """Tell, without a look at any row, whether what a site may not record can be a label."""
    columns = list(dict.fromkeys([*features, *(name.partition("=")[0] for name in features)]))
    return any(not isinstance(one, str) or match([one], columns) == [None] for one in patterns)


def agree(
    descriptions: Mapping[str, Description],
    feature_names: Sequence[str] | None,
    label_names: Sequence[str] | None,
    private: bool,
) -> dict[str, Any]:
    """Return the columns of the run and who lacks which, or name the sites that do not fit."""
    for site, one in descriptions.items() if private else ():
        if one["declared"]:
            continue
        if feature_names is None and (one["categories"] or one["numbered_columns"]):
            raise ValueError(
                f"Site {site!r} has categories or numbered columns, which it finds in its rows "
                "and so does not tell under privacy. Give the feature names (--feature-names), "
                "or start the site with a data dictionary."
            )
        if label_names is None and (one["labels_from_tags"] or one["label_categories"]):
            raise ValueError(
                f"The labels of site {site!r} are tags or classes, which it finds in its rows and "
                "so does not tell under privacy. Give the label names (--label-names), or start "
                "the site with a data dictionary."
            )
    accepted = [one["reading"].get("accept") for one in descriptions.values()]
    doubts = doubt_spellings(descriptions.values())
    if left := [d for d in doubts if not any(covered(one, [str(d.doubt)]) for one in accepted)]:
        raise ValueError(explain(left))
    found = agree_on_names(list(descriptions.values()))
    features = found[0] if feature_names is None else list(feature_names)
    labels = found[1] if label_names is None else list(label_names)
    if not (features and labels):
        raise ValueError(f"The sites' files have no {'labels' if features else 'features'}.")
    try:
        aligned = {
            site: _aligned(site, one, features, labels) for site, one in descriptions.items()
        }
    except ValueError:  # if a site differs from the rest, that is the better thing to say
        each = {site: one for site, one in descriptions.items() if not one["unrecorded"]}.items()
        if feature_names is None:
            _name_the_odd({s: _columns(d) for s, d in each if not d["numbered_columns"]}, "column")
        if label_names is None:
            _name_the_odd({s: _labels(d) for s, d in each if not d["labels_from_tags"]}, "label")
        raise
    lacking = {site: names for site, one in aligned.items() for names in one.lacking.values()}
    unsure = [one["unrecorded"] for one in descriptions.values() if private]
    categories = {c: v for one in aligned.values() for c, v in one.categories.items()}
    sources = origins(features, categories)
    return {
        "features": features,
        "labels": labels,
        "groups": np.unique(sources, return_inverse=True)[1].tolist() if categories else None,
        "lacking": lacking,
        "weighted": any(one.get("weighted") is True for one in descriptions.values()),
        "unrecorded": any(one["label_gaps"] for one in descriptions.values())
        or any(may_lack_labels(names, features) for names in [*unsure, *lacking.values()]),
    }


def shared_reading(descriptions: Mapping[str, Description]) -> dict[str, Any]:
    """Return the options with which all sites read their files."""
    first, *others = (one["reading"] for one in descriptions.values())
    return {k: v for k, v in first.items() if all(k in one and one[k] == v for one in others)}


def _aligned(site: str, description: Description, features: list[str], labels: list[str]) -> Bunch:
    no_rows = Bunch(**description | {"lacking": {site: description["lacks"]}, "bounds": None})
    no_rows.data = np.zeros((0, len(description["feature_names"])))
    no_rows.target = np.zeros((0, len(description["target_names"])))
    return align(no_rows, features, labels, source=f"Site {site!r}")


def _columns(description: Description) -> list[str]:
    return list(dict.fromkeys(origins(description["feature_names"], description["categories"])))


def _labels(description: Description) -> list[str]:
    names = origins(description["target_names"], description["label_categories"])
    return list(dict.fromkeys(names))


def _name_the_odd(names: Mapping[str, list[str]], kind: str) -> None:
    """Raise ValueError for the sites whose names differ from those of the largest group."""
    groups: list[list[str]] = []
    for site, own in names.items():
        for group in groups:
            if len(own) == len(names[group[0]]) and not _absent(own, names[group[0]]):
                group.append(site)
                break
        else:
            groups.append([site])
    if len(groups) < 2:
        return
    usual = max(groups, key=len)
    reference, problems = names[usual[0]], []
    for site in [site for site in names if site not in usual]:
        lacking, extra = _absent(reference, names[site]), _absent(names[site], reference)
        parts = [f"lacks {listed(lacking)}"] if lacking else []
        parts += [f"also has {listed(extra)}"] if extra else []
        problems.append(
            f"Site {site!r} has other {kind}s than {listed(usual)}: it {' and '.join(parts)}."
        )
    raise ValueError(f"{' '.join(problems)} Rename them there, or leave them out with --ignore.")


def _absent(wanted: list[str], names: list[str]) -> list[str]:
    return [name for name, at in zip(wanted, match(wanted, names), strict=True) if at is None]
