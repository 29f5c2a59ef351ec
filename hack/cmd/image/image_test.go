package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tinyBinary writes an ELF file of one empty segment, followed by its own name.
func tinyBinary(t *testing.T, file string, machine elf.Machine, segment elf.ProgType) string {
	t.Helper()
	header := elf.Header64{Machine: uint16(machine), Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	var content bytes.Buffer
	for _, part := range []any{header, elf.Prog64{Type: uint32(segment)}, []byte(file)} {
		check(t, binary.Write(&content, binary.LittleEndian, part))
	}
	path := filepath.Join(t.TempDir(), file)
	check(t, os.WriteFile(path, content.Bytes(), 0o600))
	return path
}

func checkImage(t *testing.T, image v1.Image, architecture, server, operator string) {
	t.Helper()
	check(t, validate.Image(image))
	config, err := image.ConfigFile()
	check(t, err)
	if config.OS != "linux" || config.Architecture != architecture {
		t.Errorf("platform is %v, want linux/%s", config.Platform(), architecture)
	}
	wantConfig := v1.Config{
		User: "65532:65532", Env: []string{"PATH=/usr/local/bin"},
		Entrypoint: []string{"server"}, Cmd: []string{"serve", "a b"},
	}
	if diff := cmp.Diff(wantConfig, config.Config); diff != "" {
		t.Errorf("config (-want +got):\n%s", diff)
	}

	want, got := map[string][]byte{}, map[string][]byte{}
	for file, source := range map[string]string{"usr/local/bin/server": server, "usr/local/bin/operator": operator} {
		want[file], err = os.ReadFile(source)
		check(t, err)
	}
	files := tar.NewReader(mutate.Extract(image))
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		if header.Mode != 0o755 {
			t.Errorf("%s has mode %o, want 755", header.Name, header.Mode)
		}
		if header.Typeflag == tar.TypeReg {
			got[header.Name], err = io.ReadAll(files)
			check(t, err)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("files (-want +got):\n%s", diff)
	}
}

func TestArchive(t *testing.T) {
	server := tinyBinary(t, "server", elf.EM_AARCH64, elf.PT_LOAD)
	operator := tinyBinary(t, "operator", elf.EM_AARCH64, elf.PT_LOAD)
	out := filepath.Join(t.TempDir(), "image.tar")
	check(t, run([]string{"-tag", "quorate:dev", "-out", out, "-arg", "serve", "-arg", "a b", server, operator}))

	tag, err := name.NewTag("quorate:dev")
	check(t, err)
	image, err := tarball.ImageFromPath(out, &tag)
	check(t, err)
	checkImage(t, image, "arm64", server, operator)
}

func TestPushPublishesEachArchitecture(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/quorate:v1")
	check(t, err)

	commandLine := []string{"-tag", tag.String(), "-push", "-arg", "serve", "-arg", "a b"}
	binaries := map[string][]string{}
	for architecture, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		binaries[architecture] = []string{tinyBinary(t, "server", machine, elf.PT_LOAD), tinyBinary(t, "operator", machine, elf.PT_LOAD)}
		commandLine = append(commandLine, binaries[architecture]...)
	}
	check(t, run(commandLine))

	for architecture, paths := range binaries {
		image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))
		check(t, err)
		checkImage(t, image, architecture, paths[0], paths[1])
	}
}

func TestBadInputIsRefused(t *testing.T) {
	good := tinyBinary(t, "good", elf.EM_X86_64, elf.PT_LOAD)
	for want, args := range map[string][]string{
		"at least one binary":    {},
		"not a Linux binary":     {"main.go"},
		"dynamically linked":     {tinyBinary(t, "dynamic", elf.EM_X86_64, elf.PT_INTERP)},
		"not for amd64 or arm64": {tinyBinary(t, "riscv", elf.EM_RISCV, elf.PT_LOAD)},
		"holds one architecture": {good, tinyBinary(t, "arm", elf.EM_AARCH64, elf.PT_LOAD)},
		"are named good":         {good, good},
		"either -out or -push":   {"-out", "", good},
		`-tag "no spaces"`:       {"-tag", "no spaces", good},
	} {
		t.Run(want, func(t *testing.T) {
			out := filepath.Join(t.TempDir(), "image.tar")
			err := run(append([]string{"-tag", "quorate:dev", "-out", out}, args...))
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
			if _, err := os.Stat(out); !errors.Is(err, os.ErrNotExist) {
				t.Errorf("an archive was written: %v", err)
			}
		})
	}
}
