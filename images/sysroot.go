package main

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
)

type architecture struct {
	machine             elf.Machine
	triplet, rustTarget string
}

var architectures = map[string]architecture{
	"amd64": {elf.EM_X86_64, "x86_64-linux-gnu", "x86_64-unknown-linux-gnu"},
	"arm64": {elf.EM_AARCH64, "aarch64-linux-gnu", "aarch64-unknown-linux-gnu"},
}

// A sysroot is the Debian system that the programs were linked against: this machine, or what sysroot.sh unpacked.
type sysroot struct {
	architecture
	root, arch string
	// owners has the package of each file. Paths have no /usr, since a package may list either spelling.
	owners map[string]string
}

func openSysroot(root, arch string) (*sysroot, error) {
	s := &sysroot{architecture: architectures[arch], root: root, arch: arch, owners: map[string]string{}}
	if s.triplet == "" {
		return nil, fmt.Errorf("architecture %q: it must be amd64 or arm64", arch)
	}
	lists, _ := filepath.Glob(filepath.Join(root, "var/lib/dpkg/info/*:"+arch+".list"))
	if len(lists) == 0 {
		return nil, fmt.Errorf("%s has no Debian packages for %s: run make images on Debian", root, arch)
	}
	for _, list := range lists {
		text, err := os.ReadFile(list)
		if err != nil {
			return nil, err
		}
		owner, _, _ := strings.Cut(filepath.Base(list), ":")
		for name := range strings.Lines(string(text)) {
			s.owners[strings.TrimPrefix(strings.TrimSpace(name), "/usr")] = owner
		}
	}
	return s, nil
}

// addLibraries adds all that the loader will open for a program or library, and the loader itself.
func (s *sysroot) addLibraries(files tree, program []byte) error {
	object, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return err
	}
	if object.Machine != s.machine {
		return fmt.Errorf("it was built for %v, and the image is for %s", object.Machine, s.arch)
	}
	needed, err := object.ImportedLibraries()
	if err != nil {
		return err
	}
	places := make([]string, 0, len(needed)+1)
	for _, name := range needed {
		if !strings.HasPrefix(name, "ld-linux") { // the loader goes where the program looks for it
			places = append(places, path.Join("usr/lib", s.triplet, name))
		}
	}
	for _, segment := range object.Progs {
		if segment.Type == elf.PT_INTERP {
			loader, err := io.ReadAll(segment.Open())
			if err != nil {
				return err
			}
			places = append(places, strings.Trim(string(loader), "/\x00"))
		}
	}
	for _, place := range places {
		if _, done := files[place]; !done {
			if err := s.addLibrary(files, place); err != nil {
				return fmt.Errorf("%s: %w", path.Base(place), err)
			}
		}
	}
	return nil
}

func (s *sysroot) addLibrary(files tree, place string) error {
	name := path.Join("/lib", s.triplet, path.Base(place))
	owner := s.owners[name]
	if owner == "" {
		return fmt.Errorf("no Debian package in %s has this library, so its licence is not known", s.root)
	}
	library, err := os.ReadFile(filepath.Join(s.root, "usr", name))
	if os.IsNotExist(err) {
		library, err = os.ReadFile(filepath.Join(s.root, name))
	}
	if err != nil {
		return err
	}
	files.addProgram(place, library)
	if err := s.addPackage(files, owner); err != nil {
		return err
	}
	return s.addLibraries(files, library)
}

// addRoots adds Mozilla's certificate authorities, and none that this machine's administrator has added.
func (s *sysroot) addRoots(files tree) error {
	names, _ := filepath.Glob(filepath.Join(s.root, "usr/share/ca-certificates/mozilla/*.crt"))
	var bundle []byte
	for _, name := range names {
		certificate, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		bundle = append(append(bundle, bytes.TrimSpace(certificate)...), '\n')
	}
	files.add("etc/ssl/certs/ca-certificates.crt", bundle)
	// Scanners take the distribution from this file, and the packages from status.d.
	if err := files.copy("etc/os-release", filepath.Join(s.root, "usr/lib/os-release")); err != nil {
		return err
	}
	return s.addPackage(files, "ca-certificates")
}
