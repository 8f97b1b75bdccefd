# One server, whose sandboxes are containers beside it:
#   docker compose --file deploy/compose.yaml up
name: reinsman

services:
  reinsman:
    image: reinsman
    pull_policy: never
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    ports:
      - 127.0.0.1:7346:7346
    environment:
      REINSMAN_SANDBOX: docker
      # Each of these is passed on if your shell has it.
      REINSMAN_SANDBOX_IMAGE:
      REINSMAN_API_KEY:
      REINSMAN_VAULT_KEY:
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
      GEMINI_API_KEY:
    volumes:
      - data:/data
      # Whoever has this socket is root on the engine's machine. The server has it, and no sandbox does.
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    group_add:
      - ${DOCKER_GROUP:-0}
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]

volumes:
  data:
