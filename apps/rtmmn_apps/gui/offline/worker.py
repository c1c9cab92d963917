"""The process that fits."""

import os
from contextlib import suppress
from itertools import count
from pathlib import Path
from queue import SimpleQueue

from rtmmn.errors import InputError
from rtmmn.output.folder import new_folder
from rtmmn_apps.gui.offline.job import Failure, ModelFit, NetworkFit, Order, Progress
from rtmmn_apps.gui.pipes import Pipe, join_parent

DCM_STEPS = ("Averaging", "Computing the lead field", "Fitting the network", "Writing", "Done")


def fit_models(order: Order, out: Path, pipe: Pipe) -> ModelFit:
    from rtmmn.offline.analyses.measures import contrasts
    from rtmmn.offline.loading.inputs import Inputs
    from rtmmn.offline.participant import fit
    from rtmmn.offline.presentation.prose import headlines

    has_own = order.run_folder is None and Inputs.of(order.inputs).has_settings
    result = fit(
        order.inputs,
        config=None if has_own else order.settings,
        overrides=order.overrides,
        out=out,
        progress=lambda share, step: pipe.send(Progress(share, step)),
    )
    epoched, families = result.epoched, result.families
    roi = epoched.roi(epoched.samples)
    return ModelFit(
        folder=out,
        summary=result.summary,
        headlines=headlines(result),
        unit=epoched.layout.unit,
        times_s=epoched.grid.times_s,
        waves={one.name: one.of(roi) for one in contrasts(epoched, epoched.settings.fit.standards)},
        window_times_s=families.time.unique(),
        families={
            name: rows.probability.to_numpy()
            for name, rows in families.groupby("family", sort=False)
        },
    )


def fit_network(order: Order, out: Path, pipe: Pipe) -> NetworkFit:
    from rtmmn.dcm.participant import fit

    result = fit(
        list(order.inputs),
        order.settings,
        order.overrides,
        out=out,
        progress=lambda done, total: pipe.send(Progress(done / total, DCM_STEPS[done])),
    )
    return NetworkFit(
        folder=out,
        times_s=result.times_s,
        observed_uv=result.observed_uv,
        predicted_uv=result.predicted_uv,
        sources=dict(zip(result.source_names, result.sources.transpose(2, 0, 1), strict=True)),
        families=dict(zip(result.family_names, result.family_probability, strict=True)),
        models=dict(zip(result.model_names, result.model_probability, strict=True)),
        explained_variance=result.explained_variance,
        notes=result.notes,
    )


def _claim_folder(order: Order) -> Path:
    if order.run_folder is None:
        return new_folder(None, order.kind)
    names = (order.kind if number == 1 else f"{order.kind}_{number}" for number in count(1))
    paths = (order.run_folder / name for name in names)
    return new_folder(next(path for path in paths if not path.exists()), order.kind)


def main() -> None:
    inbox: SimpleQueue[Order] = SimpleQueue()
    pipe = join_parent(inbox.put)
    order, out = inbox.get(), None
    try:
        out = _claim_folder(order)
        pipe.send((fit_models if order.kind == "fit" else fit_network)(order, out, pipe))
    except Exception as error:
        if out:
            with suppress(OSError):
                out.rmdir()
        known = isinstance(error, InputError | OSError)
        pipe.send(Failure(str(error) if known else f"The fit failed ({error!r})."))
    os._exit(0)  # shutting down in order would hang on the thread that reads the pipe


if __name__ == "__main__":
    main()
