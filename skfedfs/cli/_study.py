"""The estimator that the flags describe: one method, a pipeline, or a search over one."""

import argparse
from typing import Any

from scipy import sparse
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import Pipeline

from skfedfs import _registry
from skfedfs import federation as parts
from skfedfs._metric_table import METRICS
from skfedfs._rows import has_nan
from skfedfs._utils import Matrix
from skfedfs.cli._files import names
from skfedfs.metrics import SCORERS
from skfedfs.model_selection import make_study, prepared
from skfedfs.preprocessing import FederatedImputer, FederatedScaler

_K = "n_features_to_select"
_DEFENCES = ("Screening", "Krum", "FoolsGold", "NormClipping")


def build_estimator(args: argparse.Namespace, X: Matrix | None = None) -> Any:
    """Build and check the estimator that the flags of `add_study_arguments` describe.

    `X` holds the features, if they are at hand. Otherwise the steps are those for any dense table.
    """
    validates = bool(args.cv is not None or args.report or args.grid or args.scoring)
    validates |= len(args.k or ()) > 1
    study, federation = make_study(), _federation(args)
    steps = _steps(args, study, validates)
    for step in steps.values():
        step.set_params(**_offered(step, random_state=args.seed, verbose=int(not args.quiet)))
    grid = {f"select__{_K}": args.k} if len(args.k or ()) > 1 else {}
    grid |= {_tuned(name, steps): values for name, values in args.grid}
    study.set_params(param_grid=grid, scoring=_scoring(args.scoring), cv=_cv(args.cv))
    study.set_params(random_state=args.seed, federation=federation)
    for name, value in args.set:
        _refuse_override(args, name, value)
        _assign(name, value, steps, federation, study if validates else None)

    private = federation.privacy is not None
    lossy = federation.selection or federation.compression or federation.screening
    insists = "curves" in [args.terms, *(value for _, value in args.set)]
    insists |= any("curves" in values for values in grid.values() if isinstance(values[0], str))
    study.prepare &= not insists and (private or not lossy)  # an imputer needs exact sums
    if study.prepare and not (validates and X is None):  # a search can wait for the sites' facts
        # Under privacy no step may depend on the rows. A selector alone stays a saved selection.
        missing = len(steps) > 1 or vars(args).get("missing") == "nan"
        if X is not None and not private:
            missing = has_nan(X)
        facts = parts.Setting(1000 if X is None else X.shape[1], 3, sparse=sparse.issparse(X))
        steps = dict(prepared(list(steps.items()), facts, private, missing=missing))

    if validates:
        estimator = study.set_params(estimator=Pipeline(list(steps.items())))
    elif len(steps) == 1:
        estimator = steps.popitem()[1].set_params(federation=federation)
    else:
        estimator = parts.federate(Pipeline(list(steps.items())), federation)
    parts.build_run(estimator, parts.Setting(1000, 3), [], 0)  # for its checks
    return estimator


def keep_missing(args: argparse.Namespace, estimator: Any) -> None:
    """Have the files read with their missing values, if that can work and no flag objects."""
    run = parts.build_run(estimator, parts.Setting(1000, 3), [], 0)
    if args.missing is None and run.takes_gaps:
        args.missing = "nan"


def _cv(cv: int | str | None) -> Any:
    if isinstance(cv, str) and (count := cv.partition(":")[2]):
        return GroupKFold(int(count))
    return 5 if cv is None else cv


def _steps(args: argparse.Namespace, study: Any, validates: bool) -> dict[str, Any]:
    if args.robust and not (args.impute or args.scale):
        raise ValueError("--robust changes nothing without --impute or --scale.")
    if args.clip is not None and not args.scale:
        raise ValueError("--clip changes nothing without --scale.")
    steps: dict[str, Any] = {}
    in_one = bool(args.impute and args.scale and args.epsilon)  # one release then serves both
    if args.impute and not in_one:
        steps["impute"] = FederatedImputer("median" if args.robust else "mean")
    if args.scale:
        steps["scale"] = FederatedScaler(args.robust, clip=args.clip, fill_gaps=in_one)
    usual = dict(zip(["forward", "logistic"], study.estimator.named_steps.values(), strict=True))
    method = usual[args.method] if args.method in usual else _registry.build(args.method)
    if args.method == "forward" and args.budget is not None:
        method.n_features_to_select = None  # as many as the budget allows
    steps["classify" if is_classifier(method) else "select"] = method
    if is_classifier(method) and args.model not in (None, args.method):
        raise ValueError(f"--method {args.method} is a model already, so --model cannot follow.")
    if not is_classifier(method) and (args.model or validates):
        steps["classify"] = (
            usual[name] if (name := args.model or "logistic") in usual else _registry.build(name)
        )
        if not is_classifier(steps["classify"]):
            raise ValueError(f"--model {args.model} is no classifier. Give it as --method.")

    given = {
        _K: args.k and args.k[0],
        **{name: getattr(args, name) for name in ("site_effects", "include", "costs", "budget")},
        "terms": args.terms,
    }
    if (model := steps.get("classify")) is usual["logistic"]:
        model.terms = "linear" if args.terms == "linear" else "curves"
        model.site_effects = args.site_effects or model.site_effects
    for name, value in given.items():
        if value is None:
            continue
        if "select" in steps and name in method.get_params():
            method.set_params(**{name: value})
        elif model is not usual["logistic"] or name not in model.get_params() or value == "pairs":
            flag = "-k" if name == _K else f"--{name.replace('_', '-')}"
            why = "" if "select" in steps else ", which is no selector"
            raise ValueError(f"{flag} does not apply to --method {args.method}{why}.")
    if args.whole_groups and "feature_groups" not in method.get_params():
        raise ValueError(f"--whole-groups does not apply to --method {args.method}.")
    return steps


def _refuse_override(args: argparse.Namespace, name: str, value: Any) -> None:
    """Keep ``--set`` from undoing a flag that asks for protection."""
    guarded = {
        "--epsilon": (args.epsilon, "federation__privacy__epsilon"),
        "--delta": (args.delta, "federation__privacy__delta"),
        "--encryption": (args.encryption, "federation__encryption"),
        "--screen": (args.screen or None if value is None else None, "federation__screening"),
    }
    for flag, (given, parameter) in guarded.items():
        if given is not None and f"{parameter}__".startswith(f"{name}__"):
            raise ValueError(f"--set {name} would override {flag}. Give one of the two.")


def _assign(
    name: str, value: Any, steps: dict[str, Any], federation: parts.Federation, search: Any
) -> None:
    """Set a parameter of the federation, of a step, of the method, or else of the search."""
    if name == "federation__screening" and value is not None:
        value = _defences(str(value))
    owners = {"federation__": federation} | {f"{key}__": step for key, step in steps.items()}
    places = [(prefix, owner) for prefix, owner in owners.items()]
    places += [
        ("", owner) for owner in (steps.get("select", steps.get("classify")), search) if owner
    ]
    known: dict[str, tuple[Any, str]] = {}
    for prefix, owner in places:
        for key in owner.get_params(deep=owner is federation):
            if key not in ("federation", "estimator", "param_grid"):
                known.setdefault(prefix + key, (owner, key))
    if name not in known:
        shown = [key for key in known if len(steps) > 1 or key.partition("__")[0] not in steps]
        raise ValueError(
            f"--set names {name!r}, which is not among the parameters of this set-up: "
            f"{', '.join(shown)}."
        )
    owner, key = known[name]
    owner.set_params(**{key: value})


def _defences(text: str) -> Any:
    """Build the defence of this name, or a list of those that commas separate."""
    if not (wanted := names(text)) or not set(wanted) <= set(_DEFENCES):
        raise ValueError(
            f"--set federation__screening takes {', '.join(_DEFENCES)}, or several of them with "
            f"commas, but not {text!r}."
        )
    built = [getattr(parts, name)() for name in wanted]
    return built if len(built) > 1 else built[0]


def _tuned(name: str, steps: dict[str, Any]) -> str:
    """Return a parameter's name in the pipeline. One without a step's is the method's."""
    known = [
        f"{step}__{key}"
        for step, estimator in steps.items()
        for key in estimator.get_params(deep=False)
        if key not in ("federation", "n_jobs", "verbose")
    ]
    for full in (name, f"{'select' if 'select' in steps else 'classify'}__{name}"):
        if full in known:
            return full
    raise ValueError(f"--grid names {name!r}, which is not among {', '.join(known)}.")


def _offered(estimator: Any, **values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in estimator.get_params()}


def _scoring(name: str | None) -> Any:
    if name not in METRICS:
        return name
    return SCORERS.get(name) or next(iter(METRICS[name].sklearn), name)


def _federation(args: argparse.Namespace) -> parts.Federation:
    def given(**values: Any) -> dict[str, Any]:
        return {name: value for name, value in values.items() if value is not None}

    if args.delta is not None and args.epsilon is None:
        raise ValueError("--delta adds no noise without --epsilon.")
    federation = parts.Federation(on_client_error=args.on_client_error, timeout=args.timeout)
    if args.adaptive or args.participation is not None:
        rule = parts.AdaptiveSelection if args.adaptive else parts.RandomSelection
        federation.selection = rule(**given(fraction=args.participation))
    if args.clusters is not None:
        federation.clustering = parts.Clustering(args.clusters)
    if compression := given(keep=args.keep, bits=args.bits):
        federation.compression = parts.Compression(**compression)
    if args.screen:
        federation.screening = parts.Screening()
    if privacy := given(epsilon=args.epsilon, delta=args.delta):
        federation.privacy = parts.DifferentialPrivacy(**privacy)
    if args.encryption not in (None, "none"):
        scheme = parts.Paillier if args.encryption == "paillier" else parts.SecureSum
        federation.encryption = scheme()
    return federation
