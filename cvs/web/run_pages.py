"""The list of runs, their reports and files, two compared, and trends."""

import threading
from itertools import combinations

from flask import Blueprint, Response, abort, render_template, request, send_file
from flask.typing import ResponseReturnValue as Page
from markupsafe import Markup

from cvs.report import charts, dashboard, prediction, spreadsheet, trend
from cvs.results import Run, comparison, figures, store
from cvs.web import guard
from cvs.web.runs import Entry, Runs
from cvs.web.trial_form import CONFIG_FILE
from cvs.web.trials import LOG_FILE, command_line

_MOST_RUNS_IN_A_TREND = 50
_DRAWING = threading.Lock()  # matplotlib's settings are global.


def pages(runs: Runs) -> Blueprint:
    routes = Blueprint("runs", __name__)
    routes.context_processor(lambda: {"root": runs.root})

    @routes.app_template_global()
    def is_trial(name: str) -> bool:
        return runs.file(name, LOG_FILE) is not None

    @routes.get("/")
    def index() -> Page:
        entries = runs.entries()
        return render_template("runs.html", entries=entries, pair=_latest_pair(entries))

    @routes.get("/runs/<name>")
    def report(name: str) -> Page:
        """Drawn from results.json: a page found in the folder could hold anybody's script."""
        run = runs.load(name)
        predicted = prediction.saved_in(runs.file(name, store.FILE_NAME) or abort(404))
        with _DRAWING:
            drawn = Markup(prediction.render(predicted) if predicted else dashboard.render(run))
        policy = {"Content-Security-Policy": f"{guard.POLICY}; script-src 'unsafe-inline'"}
        return render_template("report.html", name=name, dashboard=drawn), policy

    @routes.get(f"/runs/<name>/<any('{store.FILE_NAME}', '{CONFIG_FILE}'):file>")
    def download(name: str, file: str) -> Page:
        return send_file(runs.file(name, file) or abort(404), as_attachment=True)

    @routes.get("/runs/<name>/measurements.csv")
    def export(name: str) -> Page:
        return Response(spreadsheet.render(runs.load(name)), mimetype="text/csv")

    @routes.get("/compare")
    def compare() -> Page:
        return _comparison(runs, request.args.get("old", ""), request.args.get("new", ""))

    @routes.get("/runs/<name>/trend")
    def over_time(name: str) -> Page:
        return _trend(runs, name, request.args.get("of", ""), request.args.get("node", ""))

    return routes


def _latest_pair(entries: list[Entry]) -> tuple[str, str] | None:
    """The old and the new run to offer: of one cluster if any two are, and never mixed."""
    sound = [(entry.name, entry.run) for entry in entries if entry.run]
    pairs = (
        (old.cluster != new.cluster, (old_name, new_name))
        for (new_name, new), (old_name, old) in combinations(sound, 2)
        if old.simulated == new.simulated
    )
    fallback = None
    for apart, names in pairs:
        if not apart:
            return names
        fallback = fallback or names
    return fallback


def _comparison(runs: Runs, old: str, new: str) -> str:
    typed = request.args.get("tolerance") or f"{figures.DEFAULT_TOLERANCE:g}"
    found = comparison.compare(runs.load(old), runs.load(new), figures.tolerance(typed))
    words = [str(runs.folder(old)), str(runs.folder(new)), f"--tolerance={found.tolerance:g}"]
    return render_template(
        "compare.html",
        old=runs.entry(old),
        new=runs.entry(new),
        found=found,
        command=command_line(["compare", *words]),
    )


def _trend(runs: Runs, name: str, title: str, node: str) -> str:
    run = runs.load(name)
    titles = list(trend.quantities(run))
    title = title if title in titles else next(iter(titles), "")
    history = [
        (entry, started, readings)
        for entry, started in _alike(runs, run, title.partition(" · ")[0])
        if (readings := trend.quantities(runs.load(entry.name), node).get(title))
    ]
    with _DRAWING:
        svg = charts.draw(trend.chart(title, [each[1:] for each in history])) if history else ""
    return render_template(
        "trend.html",
        run=run,
        titles=titles,
        title=title,
        node=node,
        chart=Markup(svg),
        rows=[(entry, trend.spread(readings)) for entry, _, readings in reversed(history)],
    )


def _alike(runs: Runs, run: Run, family: str) -> list[tuple[Entry, str]]:
    """The latest runs of a family on the same cluster, oldest first, each with its start."""
    kind = run.cluster, run.simulated
    found = [
        (entry, entry.run.started)
        for entry in runs.entries()
        if entry.run and (entry.run.cluster, entry.run.simulated) == kind
        if family in entry.families
    ]
    return found[:_MOST_RUNS_IN_A_TREND][::-1]
