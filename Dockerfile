ARG PYTHON_IMAGE=python:3.15-slim-trixie

FROM ${PYTHON_IMAGE} AS build
WORKDIR /src
COPY . .
# Compiled now, because the running container's file system is read-only.
# The optional secret is a CA bundle, for a build behind a package mirror.
RUN --mount=type=secret,id=ca-bundle \
    if [ -f /run/secrets/ca-bundle ]; then export PIP_CERT=/run/secrets/ca-bundle; fi \
    && python -m venv --without-pip /opt/burnwarden \
    && pip --python /opt/burnwarden/bin/python install --no-cache-dir --compile --constraint constraints.txt .

FROM ${PYTHON_IMAGE}
LABEL org.opencontainers.image.title="Burnwarden" \
      org.opencontainers.image.description="Runbook automation, error budgets and drills for GPU training clusters"
COPY --from=build /opt/burnwarden /opt/burnwarden
RUN useradd --uid 65532 --user-group --home-dir /var/lib/burnwarden --shell /usr/sbin/nologin burnwarden \
    && install --directory --owner 65532 --group 65532 --mode 0700 /var/lib/burnwarden
ENV PATH=/opt/burnwarden/bin:$PATH PYTHONUNBUFFERED=1
USER 65532:65532
WORKDIR /var/lib/burnwarden
# Without a configuration the state is kept here, in SQLite, and must outlive the container.
VOLUME /var/lib/burnwarden
EXPOSE 9810
ENTRYPOINT ["burnwarden"]
CMD ["serve"]
