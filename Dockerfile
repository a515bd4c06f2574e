FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin tidegate \
 && deploy/image/rootfs.sh target/release/tidegate /image

# The chart's test builds an image from rootfs.sh and the lines below.
FROM scratch
COPY --from=build /image /
USER 65532:65532
ENV PATH=/usr/local/bin
EXPOSE 8640
ENTRYPOINT ["tidegate"]
CMD ["--help"]
