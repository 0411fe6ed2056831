# From the repository's root: docker build --file deploy/Dockerfile --tag ptyrpc .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN python -m venv /opt/ptyrpc && /opt/ptyrpc/bin/pip install --no-cache-dir '.[tracing]'

FROM python:3.11-slim-bookworm
# The command is linked and its virtual environment stays off PATH, so that a session's `python`
# and `pip` are not the server's.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 ptyrpc \
    && useradd --uid 10001 --gid ptyrpc --create-home ptyrpc \
    && install --directory --owner ptyrpc --group ptyrpc /var/lib/ptyrpc /workspace \
    && ln --symbolic /opt/ptyrpc/bin/ptyrpc /usr/local/bin/ptyrpc
# A volume mounted at /workspace belongs to root, and git refuses a repository that another user
# owns. This is set in git's system config, because sessions do not get the image's variables.
RUN git config --system --add safe.directory /workspace
COPY --from=build /opt/ptyrpc /opt/ptyrpc
COPY deploy/kubernetes/base/config.toml /etc/ptyrpc/config.toml

USER 10001:10001
WORKDIR /workspace
EXPOSE 7777 9464
# tini reaps orphans, which the server does not, and passes signals on to the server alone.
ENTRYPOINT ["tini", "--", "ptyrpc"]
CMD ["serve", "--config", "/etc/ptyrpc/config.toml"]
