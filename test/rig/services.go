package rig

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// The credentials of MinIO's root.
const (
	MinIOKey    = "tester"
	MinIOSecret = "not-so-secret"
)

// FreeAddress returns one on loopback at which nothing listens.
func FreeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// Service is another project's server, on loopback.
type Service struct {
	URL     string
	command *exec.Cmd
}

// StartService runs a command in a directory, and waits until it has logged a text.
func StartService(dir, ready string, command *exec.Cmd) (*Service, error) {
	log, err := os.CreateTemp(dir, "log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	command.Dir, command.Stdout, command.Stderr = dir, log, log
	if err := command.Start(); err != nil {
		return nil, err
	}
	s := &Service{command: command}
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		if logged, _ := os.ReadFile(log.Name()); strings.Contains(string(logged), ready) {
			return s, nil
		} else if time.Since(start) > 2*time.Minute || strings.Contains(string(logged), "SHUTDOWN_MSG") {
			s.Stop()
			return nil, fmt.Errorf("%s did not start: %s", command.Path, logged[max(0, len(logged)-4000):])
		}
	}
}

// Stop kills the server.
func (s *Service) Stop() { _, _ = s.command.Process.Kill(), s.command.Wait() }

// StartMinIO serves the bucket "bucket" from a directory. tools is where test/clients/install puts its programs.
func StartMinIO(tools, dir string) (*Service, error) {
	address, err := FreeAddress()
	if err := errors.Join(err, os.MkdirAll(filepath.Join(dir, "data/bucket"), 0o700)); err != nil {
		return nil, err
	}
	command := exec.Command(filepath.Join(tools, "minio/bin/minio"), "server", "--address", address, "--certs-dir", "certs", "data")
	command.Env = append(os.Environ(), "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_ROOT_USER="+MinIOKey, "MINIO_ROOT_PASSWORD="+MinIOSecret)
	s, err := StartService(dir, "API:", command)
	if err == nil {
		s.URL = "http://" + address
	}
	return s, err
}

// TrinoLake returns the files of a Trino whose catalog "lake" is that of a Freshet, with its files in MinIO.
func TrinoLake(freshet, endpoint string) map[string]string {
	return map[string]string{"catalog/lake": fmt.Sprintf(`connector.name=iceberg iceberg.catalog.type=rest iceberg.rest-catalog.uri=%s/iceberg
		iceberg.rest-catalog.security=OAUTH2 iceberg.rest-catalog.oauth2.credential=root:%s`, freshet, Password) + MinIO(endpoint).Trino()}
}

// StartTrino starts one with some files of settings, in which spaces are between the settings.
func StartTrino(tools, dir string, files map[string]string) (*Service, error) {
	address, err := FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	home := filepath.Join(tools, "trino/opt/trino-server")
	err = errors.Join(err, os.MkdirAll(dir+"/etc/catalog", 0o700), os.MkdirAll(dir+"/plugin", 0o700))
	for _, plugin := range []string{"iceberg", "hive", "http-event-listener"} {
		err = errors.Join(err, os.Symlink(home+"/plugin/"+plugin, dir+"/plugin/"+plugin))
	}
	files["config"] = fmt.Sprintf(`coordinator=true node-scheduler.include-coordinator=true node.environment=test node.bind-ip=127.0.0.1 node.internal-address=127.0.0.1
		http-server.http.port=%s http-server.log.enabled=false discovery.uri=http://%s plugin.dir=%s/plugin`, port, address, dir)
	for name, settings := range files {
		err = errors.Join(err, os.WriteFile(dir+"/etc/"+name+".properties", []byte(strings.Join(strings.Fields(settings), "\n")), 0o600))
	}
	if err != nil {
		return nil, err
	}
	command := exec.Command(tools+"/trino/bin/java", "-Xmx8g", "-Djdk.attach.allowAttachSelf=true", "-Dconfig=etc/config.properties", "-cp", home+"/lib/*", "io.trino.server.TrinoServer")
	command.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true")
	s, err := StartService(dir, "SERVER STARTED", command)
	if err == nil {
		s.URL = "http://" + address
	}
	return s, err
}

// AskTrino returns the rows of a query in a database of its catalog.
func (s *Service) AskTrino(database, query string) (rows [][]string, err error) {
	// Its node joins a little after it has started.
	for start := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		if rows, err = s.ask(database, query); err == nil || !strings.Contains(err.Error(), "No nodes available") || time.Since(start) > time.Minute {
			return rows, err
		}
	}
}

func (s *Service) ask(database, query string) (rows [][]string, err error) {
	request, err := http.NewRequest(http.MethodPost, s.URL+"/v1/statement", strings.NewReader(query))
	for err == nil {
		var page struct {
			NextURI string
			Data    [][]json.RawMessage
			Error   *struct{ Message string }
		}
		request.Header = http.Header{"X-Trino-User": {"tester"}, "X-Trino-Catalog": {"lake"}, "X-Trino-Schema": {database}, "X-Trino-Client-Capabilities": {"PARAMETRIC_DATETIME"}}
		response, err := http.DefaultClient.Do(request)
		if err == nil {
			err = errors.Join(json.NewDecoder(response.Body).Decode(&page), response.Body.Close())
		}
		if page.Error != nil {
			err = errors.New(page.Error.Message)
		}
		for _, values := range page.Data {
			row := make([]string, len(values))
			for i, value := range values {
				if row[i] = "NULL"; json.Unmarshal(value, &row[i]) != nil {
					row[i] = string(value)
				}
			}
			rows = append(rows, row)
		}
		if err != nil || page.NextURI == "" {
			return rows, err
		}
		if request, err = http.NewRequest(http.MethodGet, page.NextURI, nil); err != nil {
			return nil, err
		}
	}
	return nil, err
}
