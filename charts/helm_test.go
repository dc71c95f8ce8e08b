package charts

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// variants are Helm's flags for the installations that differ most.
var variants = map[string][]string{
	"defaults":   nil,
	"everything": {"--values", "testdata/everything.yaml"},
	"external":   {"--values", "testdata/external.yaml"},
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tool returns a program that a script of the same name installs.
func tool(t *testing.T, name string) string {
	t.Helper()
	script := exec.Command("../scripts/" + name + ".sh")
	script.Stderr = os.Stderr
	path, err := script.Output()
	check(t, err)
	return strings.TrimSpace(string(path))
}

// A workspace has a copy of the chart and of testdata. Copying tells Go's test cache that the tests depend on them.
type workspace struct {
	*testing.T
	folder, program string
}

func newWorkspace(t *testing.T) *workspace {
	w := &workspace{T: t, folder: t.TempDir(), program: tool(t, "helm")}
	for _, folder := range []string{"tidelock", "testdata"} {
		check(t, os.CopyFS(w.path(folder), os.DirFS(folder)))
	}
	return w
}

func (w *workspace) path(name string) string { return filepath.Join(w.folder, name) }

// try runs Helm with none of the user's settings, so it can reach only the cluster of the workspace's kubeconfig.
func (w *workspace) try(arguments ...string) (stdout string, err error) {
	var stderr bytes.Buffer
	command := exec.Command(w.program, arguments...)
	command.Dir, command.Stderr = w.folder, &stderr
	command.Env = []string{"HOME=" + w.folder, "KUBECONFIG=" + w.path("kubeconfig")}
	out, err := command.Output()
	if err != nil {
		err = errors.New("helm " + strings.Join(arguments, " ") + ": " + string(out) + stderr.String())
	}
	return string(out), err
}

func (w *workspace) helm(arguments ...string) string {
	w.Helper()
	out, err := w.try(arguments...)
	check(w.T, err)
	return out
}

// A release has its objects by "Kind/name".
type release map[string]*unstructured.Unstructured

func (w *workspace) render(flags ...string) release {
	w.Helper()
	text := w.helm(append([]string{"template", "fleet", "./tidelock", "--namespace", "edge"}, flags...)...)
	objects := release{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		if check(w.T, err); object.Object != nil {
			objects[object.GetKind()+"/"+object.GetName()] = object
		}
	}
}

// field decodes a part of an object, and refuses fields that the type does not have.
func field[T any](object *unstructured.Unstructured, path ...string) (value T) {
	part, _, _ := unstructured.NestedMap(object.Object, path...)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(part, &value, true); err != nil {
		panic(err)
	}
	return value
}

// pods has each workload's pod by its component.
func (r release) pods() map[string]corev1.PodTemplateSpec {
	pods := map[string]corev1.PodTemplateSpec{}
	for _, object := range r {
		if pod := field[corev1.PodTemplateSpec](object, "spec", "template"); len(pod.Spec.Containers) > 0 {
			pods[pod.Labels["app.kubernetes.io/component"]] = pod
		}
	}
	return pods
}
