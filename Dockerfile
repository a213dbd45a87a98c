FROM python:3.14-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/stream-nb \
    && /opt/stream-nb/bin/pip install --no-cache-dir --constraint constraints.txt ".[avro,protobuf]"

FROM python:3.14-slim
RUN useradd --uid 10001 --create-home stream-nb
COPY --from=build /opt/stream-nb /opt/stream-nb
ENV PATH=/opt/stream-nb/bin:$PATH \
    NUMBA_CACHE_DIR=/home/stream-nb/kernels
USER 10001
WORKDIR /home/stream-nb

# The demo compiles every kernel into the image, and shows that the installation works.
RUN stream-nb demo --seconds 1

# Metrics and health must be reachable from outside. /model and /predict then need a token.
ENV STREAM_NB_HTTP__HOST=0.0.0.0
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
ENTRYPOINT ["stream-nb"]
CMD ["worker"]
