// Package rig runs real servers and their peer for the tests and the benchmark.
package rig

import (
	"bufio"
	"crypto/tls"
	"database/sql"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/go-sql-driver/mysql"
)

// Password is root's password on the servers that this package starts.
const Password = "rig-password"

// Build compiles the freshet command into a directory and returns its path.
func Build(dir string, flags ...string) (string, error) {
	binary := filepath.Join(dir, "freshet")
	output, err := exec.Command("go", slices.Concat([]string{"build", "-ldflags=-w", "-o", binary}, flags, []string{"github.com/freshetdb/freshet/cmd/freshet"})...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build freshet: %w\n%s", err, output)
	}
	return binary, nil
}

// Process is a running server or node.
type Process struct {
	SQLAddress, URL, S3URL string
	// RPCAddress is set for a node.
	RPCAddress string
	command    *exec.Cmd
	wait       func() error
}

var welcome = regexp.MustCompile(`(?s)--server (\S+).*-h (\S+) -P (\d+).*S3 API is at (\S+)`)

// Serve starts a server on free ports, and returns once it is ready.
func Serve(binary, dataDir string, flags ...string) (*Process, error) {
	command := exec.Command(binary, append([]string{"serve", "--data", dataDir, "--sql-port=0", "--http-port=0", "--s3-port=0", "--rpc-port=0"}, flags...)...)
	command.Env, command.Stderr = append(os.Environ(), "FRESHET_ROOT_PASSWORD="+Password, "FRESHET_CLUSTER_TOKEN="+Token), os.Stderr
	return Start(command)
}

// Start runs a command that serves, and returns once it is ready.
func Start(command *exec.Cmd) (*Process, error) {
	process, found, err := start(command, welcome)
	if err == nil {
		process.URL, process.SQLAddress, process.S3URL = found[1], found[2]+":"+found[3], found[4]
	}
	return process, err
}

// start returns the groups of a pattern, once the command has printed a match.
func start(command *exec.Cmd, ready *regexp.Regexp) (*Process, []string, error) {
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return nil, nil, err
	}
	var printed strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		printed.WriteString(lines.Text() + "\n")
		if found := ready.FindStringSubmatch(printed.String()); found != nil {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return &Process{command: command, wait: sync.OnceValue(command.Wait)}, found, nil
		}
	}
	return nil, nil, fmt.Errorf("freshet did not start: %w", command.Wait())
}

// Signal sends one to the server.
func (p *Process) Signal(signal os.Signal) error { return p.command.Process.Signal(signal) }

// Stop shuts the server down, and fails unless it exits with status 0.
func (p *Process) Stop() error {
	if err := p.command.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return p.wait()
}

// Kill ends the server at once, if it is still running.
func (p *Process) Kill() {
	_ = p.command.Process.Kill()
	_ = p.wait()
}

// PeakBytes returns the most memory that the server has had resident. It needs Linux.
func (p *Process) PeakBytes() (int64, error) { return p.memory("VmHWM") }

// ResidentBytes returns the memory that it has resident now.
func (p *Process) ResidentBytes() (int64, error) { return p.memory("VmRSS") }

func (p *Process) memory(field string) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.command.Process.Pid))
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.ParseInt(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]), 10, 64)
	return kibibytes << 10, err
}

// Connect returns a pool of root's connections to a database, or to none.
func Connect(address, database string) *sql.DB {
	return ConnectAs("root", Password, address, database, nil)
}

// ConnectAs is Connect for any user. secure may be nil.
func ConnectAs(user, password, address, database string, secure *tls.Config) *sql.DB {
	config := mysql.NewConfig()
	config.User, config.Passwd, config.Net, config.Addr, config.DBName = user, password, "tcp", address, database
	config.Logger, config.TLS = &mysql.NopLogger{}, secure
	connector, err := mysql.NewConnector(config)
	if err != nil {
		panic(err) // the configuration is fixed
	}
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(64)
	return db
}
