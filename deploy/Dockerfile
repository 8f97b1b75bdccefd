# The server, with the clients for Docker, Kubernetes and SSH. From the repository's root:
#   docker build --file deploy/Dockerfile --tag reinsman .
FROM docker.io/library/rust:1-trixie AS build
COPY . /source
RUN cargo install --locked --path /source/crates/reinsman --root /built

FROM docker.io/library/debian:trixie-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates curl docker-cli kubectl openssh-client tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home reinsman \
 && install --directory --owner reinsman --mode 700 /data
COPY --from=build /built/bin/reinsman /usr/local/bin/
USER 10001
ENV REINSMAN_DATA_DIR=/data REINSMAN_LISTEN=0.0.0.0:7346
VOLUME /data
EXPOSE 7346
HEALTHCHECK --interval=10s CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:7346/healthz"]
ENTRYPOINT ["tini", "--", "reinsman"]
CMD ["serve"]
