"""Backing one machine up while it works."""

import fcntl
import os
from contextlib import closing

from rig import Product, Session, bash, steps, wait_for
from rig.services import Host
from rig.webhooks import Receiver


def test_a_backup_taken_in_mid_turn_goes_on_elsewhere_with_its_files_and_secrets(product, model, tmp_path):
    del product.env["REINSMAN_VAULT_KEY"]
    product.restart()
    auth = {"type": "static_bearer", "mcp_server_url": "http://127.0.0.1:9/mcp", "token": "sealed-token"}
    product.api.vaults.credentials.create(product.api.vaults.create(display_name="v").id, auth=auth)
    upload = product.api.files.upload(file=("given", b"given\n"))
    model.script = steps(bash("echo kept > note"), bash("sleep 604"), bash("cat note /mnt/session/uploads/given"))
    session = product.session(resources=[{"type": "file", "file_id": upload.id, "mount_path": "/given"}])
    session.tell()
    wait_for(lambda: product.runs("sleep 604"), "the second call")
    backup = tmp_path / "restored/data"
    assert product.command("backup", str(backup)).returncode == 0
    assert "exists already" in product.command("backup", str(backup)).stderr
    assert (backup.stat().st_mode & 0o077, [it.name for it in backup.parent.iterdir()]) == (0, ["data"])
    product.close()

    key = {"REINSMAN_VAULT_KEY": (product.data / "vault.key").read_text()}
    with closing(Product(model, backup.parent, env=key)) as restored:
        moved = Session(restored.api, session.id)
        assert moved.idle().type == "end_turn"
        assert moved.results()[-1].split() == ["kept", "given"]
        assert "from a backup that was taken in mid-turn" in model.turns[-1].text
        assert ["from a backup" in error.message for error in moved.errors()] == [True]
    assert "stay closed" not in (backup.parent / "server.log").read_text()


def session_with_secret(product, value):
    vault = product.api.vaults.create(display_name="v")
    networking = {"type": "limited", "allowed_hosts": ["127.0.0.2"]}
    auth = {"type": "environment_variable", "secret_name": "TOKEN", "secret_value": value, "networking": networking}
    product.api.vaults.credentials.create(vault.id, auth=auth)
    return product.session(environment=product.environment(["127.0.0.2"]), vault_ids=[vault.id])


def test_a_backup_lacks_the_key_and_opens_all_but_its_secrets_without_it(product, model, tmp_path):
    del product.env["REINSMAN_VAULT_KEY"]
    product.restart()
    with Host() as host, Host() as hooks:

        def sent_by(session):
            session.run(model, f'curl -s -H "x-token: $TOKEN" {host.url}')
            return host.hits.pop().headers.get("x-token") if host.hits else None

        plain, secret = product.session(), session_with_secret(product, "the-old-secret")
        receiver = Receiver(product, hooks, "agent.updated")
        plain.run(model, "echo kept > note")
        assert sent_by(secret) == "the-old-secret"
        backup, file = tmp_path / "restored/data", product.data / "vault.key"
        assert f"It is in {file}" in product.command("backup", str(backup)).stdout
        product.close()
        key = file.read_bytes()
        assert [it for it in backup.rglob("*") if it.is_file() and key.strip() in it.read_bytes()] == []

        with closing(Product(model, backup.parent)) as restored:
            del restored.env["REINSMAN_VAULT_KEY"]
            restored.restart()
            assert "2 of its secrets stay closed" in (backup.parent / "server.log").read_text()
            assert Session(restored.api, plain.id).run(model, "cat note") == "kept\n"
            secret, receiver.product = Session(restored.api, secret.id), restored
            assert sent_by(secret) is None
            assert "vault.key" in str(secret.results() + secret.errors())
            restored.api.agents.update(restored.agent().id, name="renamed")
            wait_for(lambda: receiver.endpoint()["failing_since"], "the delivery to be put off")
            new = session_with_secret(restored, "the-new-secret")
            restored.restart()
            assert sent_by(new) == "the-new-secret"

            with (backup / "vault.key").open("ab") as keys:
                keys.write(key)
            restored.restart()
            assert (sent_by(secret), sent_by(new)) == ("the-old-secret", "the-new-secret")
            restored.api.agents.update(restored.agent().id, name="renamed")
            assert receiver.events(1)

            # Now that the key has been seen, a start without it is a mistake again.
            (backup / "vault.key").unlink()
            assert "wrong key" in restored.command("serve", "--listen", "127.0.0.1:0").stderr


def test_a_backup_clears_up_after_killed_ones_and_leaves_a_running_one_alone(product, tmp_path):
    backups = tmp_path / "backups"
    for name in (".reinsman-backup-killed", ".reinsman-backup-running", ".backup202601"):
        (backups / name / "blobs").mkdir(parents=True)
    running = os.open(backups / ".reinsman-backup-running", os.O_RDONLY)
    fcntl.flock(running, fcntl.LOCK_EX)
    assert product.command("backup", str(backups / "monday")).returncode == 0
    os.close(running)
    assert sorted(os.listdir(backups)) == [".backup202601", ".reinsman-backup-running", "monday"]
