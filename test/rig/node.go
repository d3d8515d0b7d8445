package rig

import (
	"os"
	"os/exec"
	"regexp"
	"time"

	"golang.org/x/sys/unix"
)

// Token is that of the clusters that this package starts.
const Token = "rig-token"

var nodeWelcome = regexp.MustCompile(`node at (\S+):(\d+) is ready, (?:with the S3 API on port (\d+)|in the warehouse)`)

// NodeCommand returns "freshet compute" or "freshet cache" on free ports.
func NodeCommand(binary, kind, server, dataDir string, flags ...string) *exec.Cmd {
	arguments := []string{kind, "--join", server, "--data", dataDir, "--http-port=0", "--rpc-port=0"}
	if kind == "cache" {
		arguments = append(arguments, "--s3-port=0")
	}
	command := exec.Command(binary, append(arguments, flags...)...)
	command.Env, command.Stderr = append(os.Environ(), "FRESHET_CLUSTER_TOKEN="+Token), os.Stderr
	return command
}

// Join runs such a command, and returns once the node has joined.
func Join(command *exec.Cmd) (*Process, error) {
	process, found, err := start(command, nodeWelcome)
	if err == nil {
		process.RPCAddress, process.S3URL = found[1]+":"+found[2], "http://"+found[1]+":"+found[3]
	}
	return process, err
}

// CPU returns the time that the process's threads have run for. It needs Linux.
func (p *Process) CPU() (time.Duration, error) {
	const wholeProcess = 2
	var used unix.Timespec
	err := unix.ClockGettime(int32(^p.command.Process.Pid<<3|wholeProcess), &used)
	return time.Duration(used.Nano()), err
}
