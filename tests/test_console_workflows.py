"""A workflow's runs in the web console."""

from playwright.sync_api import expect

from rig import INTERRUPT, Fault, say
from test_workflows import direct, echo, job, manage, start, workflow


def test_a_run_is_drawn_by_phase_as_it_goes(console, model, product):
    def work(request):
        return {"b": Fault(400), "d": say("late", delay=60)}.get(job(request)) or echo(request)

    source = """
        export const meta = {name: "<i>audit</i>", phases: [{title: "Scan", detail: "Each file"}, "Fix", "Report"]};
        phase("Scan");
        await pipeline(["a", "b", "c"], name => agent(`job ${name}`, {label: name}));
        phase("Fix");
        await agent("job d");
    """
    session = start(product, model, workflow(source), work=work)
    console.open(f"/sessions/{session.id}")
    console.follow("Began the workflow <i>audit</i>")
    phases = console.region("<i>audit</i>").get_by_role("listitem")
    expect(phases).to_contain_text(["ScanFinished2 finished · 1 failed", "FixRunning1 running", "ReportNot begun"])
    session.send(INTERRUPT)
    expect(phases.nth(1)).to_contain_text("FixPaused1 paused")
    session.idle()
    direct(model, manage("stop"))
    session.tell()
    expect(phases.nth(1)).to_contain_text("FixStopped1 stopped")
    console.follow("c, finished: job c")
    expect(console.rows).to_contain_text(["job c", "did c"])
