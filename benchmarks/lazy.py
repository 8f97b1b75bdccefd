"""What a session saves by asking the model before it has a sandbox, when it has this repository to clone.

scripts/bench lazy
"""

from __future__ import annotations

import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from overhead import gaps_ms
from rig import Model, Product, bash, message, steps
from rig.services import Host, authority, git_host

ROUNDS, TOKEN = 9, "a-token-for-the-benchmark"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, closing(Model(steps(bash("ls */Cargo.toml")))) as model:
        root = Path(folder)
        (root / "git").mkdir()
        certificate, tls = authority(root)
        answer, bare = git_host(root / "git", TOKEN), root / "git/team/repo.git"
        subprocess.run(["git", "push", "--quiet", "--force", bare, "HEAD:refs/heads/main"], check=True)
        with Host(answer, tls=tls) as host, closing(Product(model, root, "--trust-ca", str(certificate))) as product:
            repository = {"type": "github_repository", "url": f"{host.url}/team/repo.git", "authorization_token": TOKEN}
            environment, lazy, eager = product.environment([host.address]), [], []
            for _ in range(ROUNDS):
                session = product.session(environment=environment, resources=[repository])
                model.requests, sent = [], time.perf_counter()
                product.http.post(f"/v1/sessions/{session.id}/events", json={"events": [message()]})
                session.idle()
                assert session.results() == ["repo/Cargo.toml\n"], session.results()
                lazy.append((model.turns[0].received - sent) * 1e3)
                # Provisioning first would put the wait of the first call before the first request.
                eager.append(lazy[-1] + gaps_ms(model.turns)[0])
    saved = 1 - median(lazy) / median(eager)
    print(f"first request {median(lazy):.1f} ms; after provisioning {median(eager):.0f} ms; saved {saved:.1%}")


if __name__ == "__main__":
    main()
