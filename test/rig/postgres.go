package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// Postgres is a server on loopback, which syncs each commit.
type Postgres struct {
	Address, bin, dir string
	owner             *syscall.Credential
	service           *Service
	schemas           atomic.Int64
}

// StartPostgres makes one in a temporary directory. tools is where test/clients/install puts its programs.
func StartPostgres(tools string) (p *Postgres, err error) {
	p = &Postgres{}
	address, unfound := FreeAddress()
	bin, unresolved := filepath.Abs(filepath.Join(tools, "postgres/bin"))
	p.Address, p.bin = address, bin
	// It refuses to run as root.
	const nobody = 65534
	if p.dir, err = os.MkdirTemp("", "freshet-postgres-"); err == nil && os.Geteuid() == 0 {
		p.owner, err = &syscall.Credential{Uid: nobody, Gid: nobody}, os.Chown(p.dir, nobody, nobody)
	}
	if err = errors.Join(err, unfound, unresolved); err != nil {
		return nil, err
	}
	if said, err := p.command("initdb", "-A", "trust", "-U", "postgres", "--no-sync", "-D", "data").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb, which test/clients/install installs: %w: %s", err, said)
	}
	return p, p.Start()
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(p.bin, program), args...)
	command.Dir, command.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: p.owner}
	return command
}

// Start undoes Crash.
func (p *Postgres) Start() (err error) {
	host, port, _ := net.SplitHostPort(p.Address)
	p.service, err = StartService(p.dir, "ready to accept connections", p.command("postgres", "-D", "data", "-h", host, "-p", port, "-k", ""))
	return err
}

// Crash ends the server without a checkpoint.
func (p *Postgres) Crash() {
	_, _ = p.service.command.Process.Signal(syscall.SIGQUIT), p.service.command.Wait()
}

// Stop ends it for good.
func (p *Postgres) Stop() {
	p.Crash()
	_ = os.RemoveAll(p.dir)
}

// NewURL returns that of an empty schema.
func (p *Postgres) NewURL() (string, error) {
	schema := fmt.Sprint("s", p.schemas.Add(1))
	url := "postgres://postgres@" + p.Address + "/postgres?sslmode=disable&search_path=" + schema
	connection, err := pgx.Connect(context.Background(), url)
	if err != nil {
		return "", err
	}
	_, err = connection.Exec(context.Background(), "CREATE SCHEMA "+schema)
	return url, errors.Join(err, connection.Close(context.Background()))
}
