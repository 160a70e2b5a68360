# docker build --tag palate .
FROM python:3.11-slim

# Kernels are compiled for this CPU, so that the cache suits every host that has its instructions: AVX2 and FMA.
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES="" PALATE_CACHE=/var/cache/palate

COPY pyproject.toml README.md /usr/src/palate/
COPY src /usr/src/palate/src
RUN pip install --no-cache-dir "/usr/src/palate[postgres]"
RUN useradd --uid 10001 palate && install -d -o palate /var/cache/palate /var/lib/palate

USER 10001
WORKDIR /var/lib/palate
RUN palate warm

VOLUME /var/lib/palate
EXPOSE 8000
HEALTHCHECK --start-period=5m CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["palate"]
CMD ["serve", "store", "--host", "0.0.0.0"]
