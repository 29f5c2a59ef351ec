package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// The user is a number so that a kubelet can check runAsNonRoot.
const nonRoot = "65532:65532"

var architectureNames = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

// byArchitecture groups binaries, in their order, by the architecture that they run on.
func byArchitecture(paths []string) (map[string][]string, error) {
	if len(paths) == 0 {
		return nil, errors.New("name at least one binary")
	}
	groups := map[string][]string{}
	for _, path := range paths {
		architecture, err := architectureOf(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		sameName := func(other string) bool { return filepath.Base(other) == filepath.Base(path) }
		if slices.ContainsFunc(groups[architecture], sameName) {
			return nil, fmt.Errorf("two %s binaries are named %s", architecture, filepath.Base(path))
		}
		groups[architecture] = append(groups[architecture], path)
	}
	return groups, nil
}

func architectureOf(path string) (string, error) {
	binary, err := elf.Open(path)
	if err != nil {
		return "", fmt.Errorf("not a Linux binary: %w", err)
	}
	defer binary.Close() //nolint:errcheck // only read
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", errors.New("dynamically linked, and the image has no libraries: build it with CGO_ENABLED=0")
	}
	architecture, known := architectureNames[binary.Machine]
	if !known {
		return "", fmt.Errorf("built for %v, not for amd64 or arm64", binary.Machine)
	}
	return architecture, nil
}

// wrap makes an image of one layer. It records no times, so equal binaries give an equal digest.
func wrap(architecture string, binaries, args []string, gzipLevel int) (v1.Image, error) {
	files, err := archive(binaries)
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithCompressionLevel(gzipLevel), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: architecture,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:       nonRoot,
			Env:        []string{"PATH=/usr/local/bin"},
			Entrypoint: []string{filepath.Base(binaries[0])},
			Cmd:        args,
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func archive(binaries []string) ([]byte, error) {
	var out bytes.Buffer
	files := tar.NewWriter(&out)
	for _, folder := range []string{"usr/", "usr/local/", "usr/local/bin/"} {
		if err := files.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: folder, Mode: 0o755}); err != nil {
			return nil, err
		}
	}
	for _, path := range binaries {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		header := &tar.Header{Name: "usr/local/bin/" + filepath.Base(path), Mode: 0o755, Size: int64(len(content))}
		if err := files.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := files.Write(content); err != nil {
			return nil, err
		}
	}
	if err := files.Close(); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}
