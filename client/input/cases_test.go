package input

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"tidelock.dev/tidelock/wire"
)

// TestRealFilesGiveTheKnownCounts reads the inputs of every case in ../shared.
func TestRealFilesGiveTheKnownCounts(t *testing.T) {
	cases, _ := filepath.Glob("../../../shared/cases/*/case.json")
	if len(cases) == 0 {
		t.Skip("there is no ../shared beside the repository")
	}
	for _, path := range cases {
		dir := filepath.Dir(path)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			var want struct {
				Inputs []string
				Rows   counts
			}
			load(t, path, &want)
			sources := loadSources(t, filepath.Join(dir, "pipeline.yaml"))
			var got counts
			for _, input := range want.Inputs {
				name, path, _ := strings.Cut(input, "=")
				file, err := os.Open(filepath.Join(dir, path))
				if err != nil {
					t.Fatal(err)
				}
				if err := errors.Join(got.add(file, sources[name]), file.Close()); err != nil {
					t.Fatal(err)
				}
			}
			if got != want.Rows {
				t.Errorf("got %+v, want %+v", got, want.Rows)
			}
		})
	}
}

type counts struct{ Read, Rejected int }

func (c *counts) add(r io.Reader, source wire.Source) error {
	reader, err := Open(r, "in", source)
	if err != nil {
		return err
	}
	for ; ; c.Read++ {
		switch _, err := reader.Next(); {
		case err == nil:
		case errors.Is(err, io.EOF):
			return nil
		case errors.As(err, new(*Rejection)):
			c.Rejected++
		default:
			return err
		}
	}
}

func load(t *testing.T, path string, into any) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err == nil {
		err = yaml.Unmarshal(text, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func loadSources(t *testing.T, path string) map[string]wire.Source {
	t.Helper()
	var pipeline struct {
		Spec struct {
			Sources []struct {
				Name   string
				Fields []wire.Field
				Text   wire.SourceText
				Time   struct {
					From         []string
					Format, Zone string
				}
			}
		}
	}
	load(t, path, &pipeline)
	sources := map[string]wire.Source{}
	for _, s := range pipeline.Spec.Sources {
		for i := range s.Fields {
			if s.Fields[i].From == "" {
				s.Fields[i].From = s.Fields[i].Name
			}
			if s.Fields[i].MaxBytes == 0 {
				s.Fields[i].MaxBytes = 64
			}
		}
		sources[s.Name] = wire.Source{
			Fields: s.Fields, Text: s.Text,
			Time: wire.SourceTime{From: s.Time.From, Format: s.Time.Format, Zone: s.Time.Zone},
		}
	}
	return sources
}
