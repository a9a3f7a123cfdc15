# From the top of a clone:  docker build -f docs/deploy/Dockerfile -t quorate .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make build && mkdir /data

FROM scratch
# For bridges to brokers whose certificates a public authority has signed.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/quorate /usr/local/bin/quorate
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
ENV QUORATE_DATA=/data/node QUORATE_LISTEN=0.0.0.0:7676
VOLUME /data
EXPOSE 7676 7677 7677/udp
ENTRYPOINT ["/usr/local/bin/quorate"]
CMD ["serve"]
