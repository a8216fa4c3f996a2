# weir for all that needs no GPU, which is also the way to run it on macOS and Windows:
#
#   docker build -t weir .
#   docker run --rm -u "$(id -u):$(id -g)" -v "$PWD:/data" weir report train.sqlite
#
# For a weir that records and replays, BASE is a Debian or Ubuntu image with a CUDA toolkit.
ARG BASE=debian:12-slim

FROM $BASE AS build
COPY . /source
RUN /source/dev build && cmake --install /source/build --strip --prefix /staged

FROM $BASE
RUN apt-get update && apt-get install -y --no-install-recommends libsqlite3-0 zlib1g libzstd1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /staged /usr/local
WORKDIR /data
ENTRYPOINT ["weir"]
CMD ["--help"]
