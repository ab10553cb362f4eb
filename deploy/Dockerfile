# From the repository's root: docker build -f deploy/Dockerfile -t transship .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked --features cluster && strip -o /transship target/release/transship

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home transship && install -d -o transship /data
COPY --from=build /transship /usr/local/bin/transship
USER 10001
WORKDIR /data
ENTRYPOINT ["transship"]
