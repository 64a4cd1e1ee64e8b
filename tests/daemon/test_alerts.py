"""Alerts reach real commands and real servers on loopback."""

import json
import socketserver
import threading
from datetime import UTC, datetime

import pytest
from apprise.plugins.slack import NotifySlack

from fsmcron.base.children import ChildFailed
from fsmcron.core.values import Alert
from fsmcron.daemon.alerts.channels import APPLESCRIPT, banner_command, send
from tests.support.mock_api import script
from tests.support.systems import linux_only
from tests.support.world import wait_for

SECRET = "T0KEN-of-the-destination"


def lines_of(path):
    return path.read_text().split("\n")[:-1] if path.exists() else []


def everything_kept(world):
    return b"".join(path.read_bytes() for path in world.home.rglob("*") if _is_ours(path))


def _is_ours(path):
    return path.is_file() and path.name != "config.json"


def test_a_failure_shows_one_banner_also_across_restarts(world):
    world.flow("job", command="exit 1")
    world.start()
    world.run("job")
    wait_for(lambda: world.events("alert_tried"))
    world.cli("restart")
    world.run("job")
    world.flow("job", command="true")
    world.run("job")
    wait_for(lambda: len(world.events("alert_tried")) == 2)
    banners = (world.root / "banners").read_text()
    assert (banners.count("job failed"), banners.count("job has recovered")) == (1, 1)


def test_text_stays_text_in_a_banner():
    text = '<b>&</b> \\n " & (do shell script "id") & "'
    alert = Alert(1, "failure", "--help", text, ("desktop",))
    *_, end_of_options, title, body = banner_command(alert, is_mac=False)
    assert (end_of_options, title) == ("--", "--help")
    assert body.startswith("&lt;b&gt;&amp;&lt;/b&gt; \\\\n ")
    on_mac = banner_command(alert, is_mac=True)
    assert on_mac[2:7:2] == list(APPLESCRIPT)
    assert on_mac[7:] == ["--", "--help", text]


@linux_only
def test_a_machine_with_no_desktop_is_not_asked_again(world):
    for name in ("notify-send", "osascript"):
        world.script(name, "exit 1")
    world.flow("job", command="exit 1")
    world.env["PATH"] = str(world.bin)
    (world.bin / "osascript").unlink()
    world.start()
    world.run("job")
    (tried,) = wait_for(lambda: world.events("alert_tried"))
    assert tried["failed"]["desktop"] == "there is no desktop session"
    assert "again" not in tried


def test_a_hook_gets_the_answer_as_json_without_credentials_or_escapes(world):
    heard = world.root / "heard"
    world.config(destinations={"hook": {"command": f"cat >> {heard}"}})
    world.flow(
        "job",
        command=r"""printf '\033[31m$(touch pwned) naïve %s\n' "$API_KEY" """,
        context={"env": {"API_KEY": "made-up-key"}},
        notify={"on": ["success"], "to": ["hook"], "body": "answer"},
    )
    world.start()
    row = world.run("job")
    alert = json.loads(wait_for(lambda: lines_of(heard))[0])
    assert (alert["kind"], alert["flow"], alert["run"]) == ("success", "job", row["run"])
    assert alert["text"] == "$(touch pwned) naïve [secret]"


def test_a_failed_delivery_is_logged_and_retried_alone_and_its_address_stays_secret(
    world, receiver, logged
):
    heard, receiver.status = world.root / "heard", 500
    destinations = {
        "web": f"json://{receiver.address}/{SECRET}",
        "hook": {"command": f"cat >> {heard} # {SECRET}"},
    }
    world.config(destinations=destinations, notify={"to": ["web", "hook"]})
    world.flow("job", command="exit 1")
    world.start()
    world.run("job")
    assert wait_for(lambda: logged("alert_tried"))[0]["failed"] == {"web": "it answered 500"}
    receiver.status = 200
    world.cli("restart")
    wait_for(lambda: not world.events("alert_tried")[-1].get("failed"))
    path, message, status = receiver.requests[-1]
    assert (path, message["title"], status) == (f"/{SECRET}", "job failed", 200)
    assert len(lines_of(heard)) == 1
    assert SECRET.encode() not in everything_kept(world)
    world.cli("replay", "--verify")


def test_a_silent_server_delays_no_run_or_other_destination_and_a_crash_repeats_nothing(
    world, receiver
):
    heard = world.root / "heard"
    receiver.gate.clear()
    web = f"ntfy://{receiver.address}/{SECRET}?mode=private"
    destinations = {"web": web, "hook": {"command": f"cat >> {heard}"}}
    world.config(destinations=destinations, notify={"to": ["web", "hook"]})
    world.flow("job", command="exit 1")
    world.flow("other", command="true")
    world.start()
    world.run("job")
    wait_for(lambda: receiver.requests and lines_of(heard))
    assert not [each for each in world.processes() if SECRET in " ".join(each.info["cmdline"])]
    assert world.run("other")["outcome"] == "succeeded"
    world.crash()
    receiver.gate.set()
    world.start()
    assert "failed" not in wait_for(lambda: world.events("alert_tried"))[0]
    assert [message["topic"] for _, message, _ in receiver.requests] == [SECRET]
    assert len(lines_of(heard)) == 1


def test_mail_reaches_an_smtp_server(world):
    mails = []

    class Smtp(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                if line.upper().startswith(b"DATA"):
                    self.wfile.write(b"354 go on\r\n")
                    mails.append(b"".join(iter(self.rfile.readline, b".\r\n")))
                self.wfile.write(b"250 ok\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Smtp) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"mailto://127.0.0.1:{server.server_address[1]}?from=a@example.com&to=b@example.com"
        world.config(destinations={"mail": url}, notify={"to": ["mail"]})
        world.flow("job", command="exit 1")
        world.start()
        world.run("job")
        assert b"Subject: job failed" in wait_for(lambda: mails)[0]


def test_the_heartbeat_goes_on_while_the_daemon_lives_and_an_outage_is_logged_once(
    world, receiver, logged
):
    receiver.status = 503
    world.config(heartbeat_url=f"http://{receiver.address}/{SECRET}", heartbeat_seconds=0.1)
    world.flow("busy", command="sleep 600")  # with a live run, the loop comes round more often
    world.start()
    world.cli("run", "busy")
    wait_for(lambda: len(receiver.requests) >= 3)
    receiver.status = 200
    wait_for(lambda: logged("heartbeat_recovered"))
    assert [line["reason"] for line in logged("heartbeat_failed")] == ["it answered 503"]
    assert {path for path, _, _ in receiver.requests} == {f"/{SECRET}"}
    assert SECRET.encode() not in everything_kept(world)


def test_an_answer_cannot_ping_a_slack_channel(receiver, monkeypatch):
    monkeypatch.setattr(NotifySlack, "webhook_url", f"http://{receiver.address}")
    alert = Alert(1, "answer", "job is done", "<!channel> <http://a|b>", ("slack",))
    with pytest.raises(ChildFailed):  # Slack would have answered "ok"
        send("slack", "slack://T0000000/B0000000/XXXXXXXXXXXXXXXXXXXXXXXX", alert)
    (attachment,) = receiver.requests[0][1]["attachments"]
    assert attachment["text"] == "&lt;!channel&gt; &lt;http://a|b&gt;"


def test_a_real_one_shot_sends_its_whole_answer(world, agents):
    heard, answer = world.root / "heard", "All is well. " * 100 + "The end."
    destinations = {"desktop": {"command": f"cat >> {heard}"}}
    world.config(pass_env=["ANTHROPIC_API_KEY"], destinations=destinations)
    world.start()
    agents.flow("once", prompt=script(answer), schedule={"at": datetime.now(UTC).isoformat()})
    alert = json.loads(wait_for(lambda: lines_of(heard))[0])
    assert (alert["kind"], alert["text"]) == ("answer", answer)


def test_a_pipe_in_place_of_a_runs_output_costs_only_the_alerts_body(world):
    heard = world.root / "heard"
    world.config(destinations={"hook": {"command": f"cat >> {heard}"}})
    swap = 'echo said; cd "$(dirname "$FSMCRON_PAYLOAD")"; rm output; mkfifo output'
    world.flow("job", command=swap, notify={"on": ["success"], "to": ["hook"], "body": "answer"})
    world.start()
    world.cli("run", "job")
    assert json.loads(wait_for(lambda: lines_of(heard))[0])["kind"] == "success"
    assert "not a regular file" in world.cli("logs", "job", status=1).stderr
