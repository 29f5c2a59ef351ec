// Command image wraps static Linux binaries as a container image, with no daemon.
//
//	image -tag NAME:TAG -out FILE.tar [-arg ARG]... BINARY...
//	image -tag NAME:TAG -push [-arg ARG]... BINARY...
//
// The binaries go into /usr/local/bin, and the first is the entrypoint. With -push they may be
// for several architectures, and each architecture becomes one image of an index.
package main

import (
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(commandLine []string) error {
	flags := flag.NewFlagSet("image", flag.ExitOnError)
	tagText := flags.String("tag", "", "the image's `NAME:TAG`")
	out := flags.String("out", "", "write the image to this `archive`")
	publish := flags.Bool("push", false, "publish the image, with the credentials of `docker login`")
	var args []string
	flags.Func("arg", "a default `argument` of the entrypoint; may be repeated", func(arg string) error {
		args = append(args, arg)
		return nil
	})
	if err := flags.Parse(commandLine); err != nil {
		return err
	}
	if *publish == (*out != "") {
		return errors.New("give either -out or -push")
	}
	tag, err := name.NewTag(*tagText)
	if err != nil {
		return fmt.Errorf("-tag %q: %w", *tagText, err)
	}
	binaries, err := byArchitecture(flags.Args())
	if err != nil {
		return err
	}
	if *publish {
		return push(tag, binaries, args)
	}
	return save(*out, tag, binaries, args)
}

func save(path string, tag name.Tag, binaries map[string][]string, args []string) error {
	architectures := slices.Sorted(maps.Keys(binaries))
	if len(architectures) != 1 {
		return fmt.Errorf("an archive holds one architecture, but the binaries are for %v", architectures)
	}
	// The archive is unpacked on this machine at once, so compressing it only costs time.
	image, err := wrap(architectures[0], binaries[architectures[0]], args, gzip.NoCompression)
	if err != nil {
		return err
	}
	return tarball.WriteToFile(path, tag, image)
}

func push(tag name.Tag, binaries map[string][]string, args []string) error {
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, architecture := range slices.Sorted(maps.Keys(binaries)) {
		image, err := wrap(architecture, binaries[architecture], args, gzip.DefaultCompression)
		if err != nil {
			return err
		}
		platform := &v1.Platform{OS: "linux", Architecture: architecture}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	fmt.Printf("%s@%s\n", tag, digest)
	return nil
}
