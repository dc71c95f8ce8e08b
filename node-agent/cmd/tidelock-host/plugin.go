package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	kubelet "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

const (
	resourceName = "tidelock.dev/tee"
	pluginSocket = "tidelock-tee.sock"
	// The agent finds the device here, whatever the host calls it.
	containerDevice = "/dev/tee0"
)

// A plugin offers one device to the kubelet. A hostPath would not do: a device opens through one only in a privileged pod.
type plugin struct {
	kubelet.UnimplementedDevicePluginServer
	// folder is the kubelet's, for plugins' sockets. device is a path on the host.
	folder, device string
	// lost is told when the kubelet stops watching.
	lost context.CancelFunc
}

// offer serves the kubelet until it goes away, as when it restarts, or until ctx ends.
func offer(ctx context.Context, folder, device string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p, socket := &plugin{folder: folder, device: device, lost: cancel}, filepath.Join(folder, pluginSocket)
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	kubelet.RegisterDevicePluginServer(server, p)
	go server.Serve(listener) //nolint:errcheck // the kubelet then stops watching
	defer server.Stop()
	if err := p.register(ctx); err != nil {
		return fmt.Errorf("registering with the kubelet: %w", err)
	}
	slog.Info("the kubelet has the device", "resource", resourceName)

	// A kubelet that starts removes all plugins' sockets, and expects them to register again.
	for pause(ctx, time.Second) {
		if _, err := os.Stat(socket); err != nil {
			break
		}
	}
	return nil
}

func (p *plugin) register(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	conn, err := grpc.NewClient("unix://"+filepath.Join(p.folder, filepath.Base(kubelet.KubeletSocket)), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	_, err = kubelet.NewRegistrationClient(conn).Register(ctx, &kubelet.RegisterRequest{Version: kubelet.Version, Endpoint: pluginSocket, ResourceName: resourceName})
	return errors.Join(err, conn.Close())
}

func (p *plugin) GetDevicePluginOptions(context.Context, *kubelet.Empty) (*kubelet.DevicePluginOptions, error) {
	return &kubelet.DevicePluginOptions{}, nil
}

// ListAndWatch offers the device once, so no other pod gets it while the agent has it.
func (p *plugin) ListAndWatch(_ *kubelet.Empty, stream kubelet.DevicePlugin_ListAndWatchServer) error {
	defer p.lost()
	if err := stream.Send(&kubelet.ListAndWatchResponse{Devices: []*kubelet.Device{{ID: "tee0", Health: kubelet.Healthy}}}); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}

func (p *plugin) Allocate(_ context.Context, request *kubelet.AllocateRequest) (*kubelet.AllocateResponse, error) {
	var response kubelet.AllocateResponse
	for range request.ContainerRequests {
		response.ContainerResponses = append(response.ContainerResponses, &kubelet.ContainerAllocateResponse{
			Devices: []*kubelet.DeviceSpec{{HostPath: p.device, ContainerPath: containerDevice, Permissions: "rw"}},
		})
	}
	return &response, nil
}
