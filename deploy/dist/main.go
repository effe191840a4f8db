// Command dist builds the release archives and their checksums, for `make dist`.
// It runs in the repository's root. The same source, version and Go release give
// the same bytes on any machine: an archive records no owner, umask or clock.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// shipped lists what goes beside the binary. A folder goes whole.
var shipped = []string{
	"CHANGELOG.md", "LICENSE", "README.md", "docs", "protocol/api/varve.proto",
	"deploy/grafana", "deploy/haproxy.cfg", "deploy/helm", "deploy/prometheus/alerts.yaml", "deploy/systemd",
}

var (
	versionPattern  = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+_-]*$`)
	platformPattern = regexp.MustCompile(`^([a-z0-9]+)/([a-z0-9]+)$`)
	// stamp is every file's time. Some versions of tar warn of zero.
	stamp = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
)

func main() {
	version := flag.String("version", "", "the release's name")
	out := flag.String("out", "dist", "the directory to write to")
	flag.Parse()
	if err := release(*version, *out, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func release(version, out string, platforms []string) error {
	if !versionPattern.MatchString(version) {
		return fmt.Errorf("VERSION %q: want letters, digits and .+_-, such as v1.2.0", version)
	}
	if len(platforms) == 0 {
		return errors.New("PLATFORMS is empty; want some such as linux/amd64")
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, platform := range platforms {
		parts := platformPattern.FindStringSubmatch(platform)
		if parts == nil {
			return fmt.Errorf("PLATFORMS has %q: want a system and a processor, such as linux/amd64", platform)
		}
		binary, err := compile(version, parts[1], parts[2])
		if err != nil {
			return fmt.Errorf("build for %s: %w", platform, err)
		}
		name := strings.Join([]string{"varve", version, parts[1], parts[2]}, "-")
		archive, err := pack(name, binary)
		if err != nil {
			return fmt.Errorf("pack %s: %w", name, err)
		}
		name += ".tar.gz"
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o644); err != nil {
			return err
		}
		fmt.Println(filepath.Join(out, name))
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o644)
}

func compile(version, system, processor string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "varve-dist-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "varve")
	build := exec.Command("go", "build", "-tags=grpcnotrace", "-trimpath", "-buildvcs=false", "-ldflags=-s -w -X main.release="+version, "-o", binary, "./cmd/varve")
	// The oldest processors are named, or the builder's own settings would choose.
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+processor, "GOAMD64=v1", "GOARM64=v8.0")
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(binary)
}

// pack gives an archive whose files all lie in one folder.
func pack(folder string, binary []byte) ([]byte, error) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	add := func(name string, mode int64, content []byte) error {
		err := archive.WriteHeader(&tar.Header{Name: path.Join(folder, name), Mode: mode, Size: int64(len(content)), ModTime: stamp})
		if err == nil {
			_, err = archive.Write(content)
		}
		return err
	}
	err := add("bin/varve", 0o755, binary)
	for _, root := range shipped {
		err = errors.Join(err, fs.WalkDir(os.DirFS("."), root, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
				return err
			}
			content, err := os.ReadFile(name)
			if err != nil {
				return err
			}
			return add(name, 0o644, content)
		}))
	}
	err = errors.Join(err, archive.Close(), zipper.Close())
	return packed.Bytes(), err
}
