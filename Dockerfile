ARG BASE=python:3.13-slim
FROM ${BASE}

# The extras are holidays, postgres and apprise. For all three: "[holidays,postgres,apprise]".
ARG EXTRAS="[holidays]"
RUN --mount=type=bind,target=/source pip install --no-cache-dir "/source${EXTRAS}" \
    && useradd --uid 10001 --create-home minutely \
    && install -d -o minutely -g minutely /data

USER 10001:10001
WORKDIR /home/minutely
# A pod's containers share loopback, so the token is always asked for.
# The data goes in a folder of its own, since a mounted volume's top is often open to a group.
# Nothing outlives a container, so a stop ends the commands and records that, also under an init.
ENV MINUTELY_BIND=0.0.0.0:9092 MINUTELY_DATA=/data/minutely MINUTELY_REQUIRE_TOKEN=1 MINUTELY_AT_STOP=end
VOLUME /data
EXPOSE 9092
# http.client, since urllib would send this to the proxy that the environment names.
HEALTHCHECK --start-period=30s CMD ["python", "-c", "import http.client, os, sys; \
daemon = http.client.HTTPConnection(os.environ['MINUTELY_BIND']); daemon.request('GET', '/healthz'); \
sys.exit(daemon.getresponse().status != 200)"]
CMD ["minutely", "serve"]
