"""Backing one machine up while it works."""

import fcntl
import os
from contextlib import closing

from rig import Product, Session, bash, steps, wait_for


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

    # A server does not start with a key that cannot open its secrets.
    key = {"REINSMAN_VAULT_KEY": (backup / "vault.key").read_text()}
    with closing(Product(model, backup.parent, env=key)) as restored:
        moved = Session(restored.api, session.id)
        assert moved.idle().type == "end_turn"
        assert moved.results()[-1].split() == ["kept", "given"]


def test_a_backup_clears_up_after_killed_ones_and_leaves_a_running_one_alone(product, tmp_path):
    backups = tmp_path / "backups"
    for name in (".reinsman-backup-killed", ".reinsman-backup-running", ".backup202601"):
        (backups / name / "blobs").mkdir(parents=True)
    running = os.open(backups / ".reinsman-backup-running", os.O_RDONLY)
    fcntl.flock(running, fcntl.LOCK_EX)
    assert product.command("backup", str(backups / "monday")).returncode == 0
    os.close(running)
    assert sorted(os.listdir(backups)) == [".backup202601", ".reinsman-backup-running", "monday"]
