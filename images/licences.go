package main

import (
	"bytes"
	"cmp"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

const docs = "usr/share/doc"

var (
	licenceFile   = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents|e[dp]l)([-_.][-\w.]*)?$`)
	commonLicence = regexp.MustCompile(`usr/share/common-licenses/[-\w.]*\w`)
	luaNotice     = regexp.MustCompile(`(?m)^\* Copyright \(C\) .*Lua\.org.*\n(\*( .*)?\n)+`)
	packageField  = regexp.MustCompile(`(?m)^(Package|Source|Version|Architecture): .*\n`)
)

// addPackage adds a Debian package's copyright file, the licences that it refers to, and its version.
func (s *sysroot) addPackage(files tree, name string) error {
	status, err := os.ReadFile(filepath.Join(s.root, "var/lib/dpkg/status"))
	if err != nil {
		return err
	}
	record := regexp.MustCompile(`(?m)^Package: ` + regexp.QuoteMeta(name) + `\n(.+\n)*?Architecture: (all|` + s.arch + `)\n(.+\n)*`).Find(status)
	if record == nil {
		return fmt.Errorf("%s lacks the package %s: install it", s.root, name)
	}
	files.add("var/lib/dpkg/status.d/"+name, bytes.Join(packageField.FindAll(record, -1), nil))

	copyright := path.Join(docs, name, "copyright")
	if err := files.copy(copyright, filepath.Join(s.root, copyright)); err != nil {
		return err
	}
	for _, common := range commonLicence.FindAllString(string(files[copyright].content), -1) {
		// Some packages name a file that Debian does not have.
		if err := files.copy(common, filepath.Join(s.root, common)); err != nil && !os.IsNotExist(err) {
			return err
		}
	}
	return nil
}

// addGoLicences adds the licences of Go and of each module that was linked into a program.
func addGoLicences(files tree, repository string, program []byte) error {
	info, err := buildinfo.Read(bytes.NewReader(program))
	if err != nil {
		return err
	}
	arguments := []string{"list", "-m", "-f", "{{.Path}} {{.Dir}}", info.Main.Path}
	for _, module := range info.Deps {
		arguments = append(arguments, module.Path)
	}
	modules, err := output(repository, "go", arguments...)
	if err != nil {
		return err
	}
	goRoot, err := output(repository, "go", "env", "GOROOT")
	if err != nil {
		return err
	}
	for line := range strings.Lines(modules + "go " + goRoot) {
		module, folder, _ := strings.Cut(strings.TrimSpace(line), " ")
		if err := addLicences(files, module, folder); err != nil {
			return err
		}
	}
	return nil
}

// addRustLicences adds the licences of the crates in a simulated TA.
func addRustLicences(files tree, repository, ta, target string) error {
	crates, err := output(repository, "cargo", "tree", "--locked", "--package", ta,
		"--target", target, "--edges", "normal,no-proc-macro", "--prefix", "none", "--no-dedupe")
	if err != nil {
		return err
	}
	for line := range strings.Lines(crates) {
		fields := strings.Fields(line)
		if len(fields) != 2 {
			continue // a third is the folder of a crate of our own
		}
		crate := fields[0] + "-" + strings.TrimPrefix(fields[1], "v")
		folder, err := fetched(crate)
		if err == nil {
			err = addLicences(files, "crates/"+crate, folder)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addLuaLicence takes it from the end of Lua's header. The licence file of the crate that brings Lua is only the crate's own.
func addLuaLicence(files tree, repository string) error {
	id, err := output(repository, "cargo", "pkgid", "--locked", "lua-src")
	if err != nil {
		return err
	}
	_, version, _ := strings.Cut(strings.TrimSpace(id), "#lua-src@")
	path, err := fetched("lua-src-" + version + "/lua-5.4.*/lua.h")
	if err != nil {
		return err
	}
	header, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	notice := luaNotice.Find(header)
	if notice == nil {
		return fmt.Errorf("%s has no licence, so Lua cannot be shipped", path)
	}
	files.add(docs+"/lua/LICENSE", notice)
	return nil
}

// fetched finds a crate's folder, or a file in it, among those that cargo has downloaded.
func fetched(pattern string) (string, error) {
	cargoHome := cmp.Or(os.Getenv("CARGO_HOME"), filepath.Join(os.Getenv("HOME"), ".cargo"))
	found, _ := filepath.Glob(filepath.Join(cargoHome, "registry/src/*", pattern))
	if len(found) == 0 {
		return "", fmt.Errorf("the source of %s is not in %s: run cargo fetch", pattern, cargoHome)
	}
	return found[0], nil
}

func addLicences(files tree, name, folder string) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return fmt.Errorf("looking for the licence of %s: %w", name, err)
	}
	found := false
	for _, entry := range entries {
		if !entry.IsDir() && licenceFile.MatchString(entry.Name()) {
			if err := files.copy(path.Join(docs, name, entry.Name()), filepath.Join(folder, entry.Name())); err != nil {
				return err
			}
			found = true
		}
	}
	if !found {
		return fmt.Errorf("%s has no licence file in %s, so it cannot be shipped", name, folder)
	}
	return nil
}

func output(folder, program string, arguments ...string) (string, error) {
	command := exec.Command(program, arguments...)
	command.Dir, command.Stderr = folder, os.Stderr
	text, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("running %s %s: %w", program, arguments[0], err)
	}
	return string(text), nil
}
