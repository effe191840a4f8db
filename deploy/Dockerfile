# From the repository's root: docker build -f deploy/Dockerfile -t varve .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
# What `varve version` prints.
ARG VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -tags grpcnotrace -trimpath -ldflags="-s -w -X main.release=$VERSION" -o /out/varve ./cmd/varve \
    && mkdir /out/data

# Root certificates and a user, but no shell and no libc.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/varve /usr/local/bin/varve
COPY --from=build --chown=65532:65532 /out/data /data
COPY LICENSE /usr/share/doc/varve/LICENSE
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
WORKDIR /data
EXPOSE 9092 7092 8092 6092
HEALTHCHECK --interval=2s --timeout=3s --start-period=30s CMD ["/usr/local/bin/varve", "health"]
ENTRYPOINT ["/usr/local/bin/varve"]
CMD ["serve"]
