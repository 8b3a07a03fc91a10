# The worker, without torch. With EXTRAS=[all] it is the image that exports and trains.
FROM python:3.14.8-slim-trixie AS build
WORKDIR /source
COPY . .
ARG EXTRAS=""
RUN python -m venv /opt/deadpan && /opt/deadpan/bin/pip install --no-cache-dir -c requirements.lock ".$EXTRAS"

FROM python:3.14.8-slim-trixie
COPY --from=build /opt/deadpan /opt/deadpan
RUN useradd --uid 10001 --create-home deadpan && install -d -o deadpan /models /home/deadpan/.cache
USER 10001
ENV PATH=/opt/deadpan/bin:$PATH DEADPAN_METRICS_HOST=0.0.0.0
EXPOSE 9464
HEALTHCHECK --interval=10s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz', timeout=5)"]
ENTRYPOINT ["deadpan"]
CMD ["worker"]
