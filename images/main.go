// Images packs Tidelock's programs as container images, with no container engine. The same programs and
// libraries give the same bytes. `make images` runs it, after images/compile.sh, from the repository's root.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"

	"sigs.k8s.io/yaml"
)

func main() {
	dist := flag.String("dist", "dist", "the `folder` that compile.sh has filled, and where the archives go")
	registry := flag.String("push", "", "also push the images under this `prefix`, such as registry.example.com/edge")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: images [--dist FOLDER] [--push PREFIX] ARCH...")
		flag.PrintDefaults()
	}
	if flag.Parse(); flag.NArg() == 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *dist, *registry, flag.Args())
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "images:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, dist, registry string, archs []string) error {
	version, err := chartVersion(".")
	if err != nil {
		return err
	}
	var all []image
	for _, arch := range archs {
		b, err := newBuilder(".", filepath.Join(dist, arch, "bin"), filepath.Join(dist, arch, "sysroot"), arch, version)
		if err != nil {
			return err
		}
		images, err := b.buildAll()
		if err != nil {
			return err
		}
		archive := filepath.Join(dist, "tidelock-images-"+arch+".tar")
		if err := writeArchive(archive, images); err != nil {
			return fmt.Errorf("writing %s: %w", archive, err)
		}
		fmt.Println(archive)
		for _, each := range images {
			fmt.Printf("  %-36s %5.1f MB (%5.1f MB unpacked)  %s\n", each.reference(localRegistry),
				float64(each.packedBytes)/1e6, float64(each.unpackedBytes)/1e6, each.descriptor.Digest)
		}
		all = append(all, images...)
	}
	if registry == "" {
		return nil
	}
	return push(ctx, os.Stdout, registry, all)
}

// chartVersion returns the tag that the chart asks for.
func chartVersion(repository string) (string, error) {
	var chart struct {
		AppVersion string `json:"appVersion"`
	}
	file := filepath.Join(repository, "charts", "tidelock", "Chart.yaml")
	text, err := os.ReadFile(file)
	if err == nil {
		err = yaml.Unmarshal(text, &chart)
	}
	if err == nil && chart.AppVersion == "" {
		err = errors.New("it has no appVersion")
	}
	if err != nil {
		return "", fmt.Errorf("reading the version from %s: %w", file, err)
	}
	return chart.AppVersion, nil
}
