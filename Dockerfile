FROM python:3.13-slim

# Set to "[postgres]" or "[postgres,apprise]" for the extras.
ARG EXTRAS=""
RUN --mount=target=/source pip install --no-cache-dir "/source${EXTRAS}" \
    && useradd --uid 10001 --create-home minutely \
    && install -d -o minutely -g minutely /data

USER 10001:10001
WORKDIR /home/minutely
# A pod's containers share loopback, so the token is always asked for.
# The data goes in a folder of its own, since a mounted volume's top is often open to a group.
ENV MINUTELY_BIND=0.0.0.0:9092 MINUTELY_DATA=/data/minutely MINUTELY_REQUIRE_TOKEN=1
VOLUME /data
EXPOSE 9092
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9092/healthz')"]
CMD ["minutely", "serve"]
