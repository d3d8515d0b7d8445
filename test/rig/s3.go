package rig

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// Key is an access key to the S3 API at an endpoint.
type Key struct{ Endpoint, ID, Secret string }

// MinIO returns the key to one that StartMinIO has started.
func MinIO(endpoint string) Key { return Key{endpoint, MinIOKey, MinIOSecret} }

// NewKey makes one for a user.
func NewKey(db Client, endpoint, user string) (Key, error) {
	rows, err := Fetch(db, "CREATE ACCESS KEY FOR "+user)
	if err != nil {
		return Key{}, err
	}
	return Key{endpoint, rows[0][0], rows[0][1]}, nil
}

// Client returns one that tries nothing twice.
func (k Key) Client(options ...func(*s3.Options)) *s3.Client {
	return s3.New(s3.Options{
		Region: "us-east-1", BaseEndpoint: &k.Endpoint, UsePathStyle: true, Retryer: aws.NopRetryer{},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: k.ID, SecretAccessKey: k.Secret}, nil
		}),
	}, options...)
}

// Environment returns the variables by which a program reaches the endpoint, and nothing else.
func (k Key) Environment() map[string]string {
	return map[string]string{"AWS_ENDPOINT_URL": k.Endpoint, "AWS_ACCESS_KEY_ID": k.ID, "AWS_SECRET_ACCESS_KEY": k.Secret, "AWS_EC2_METADATA_DISABLED": "true"}
}

// Trino returns the settings by which one of Trino's catalogs reaches the endpoint.
func (k Key) Trino() string {
	return fmt.Sprintf(" hive.s3.endpoint=%s hive.s3.path-style-access=true hive.s3.aws-access-key=%s hive.s3.aws-secret-key=%s", k.Endpoint, k.ID, k.Secret)
}

// Properties returns those of a mount or a catalog, as SQL has them.
func (k Key) Properties() string {
	return fmt.Sprintf(`"aws.s3.endpoint" = %q, "aws.s3.access_key" = %q, "aws.s3.secret_key" = %q`, k.Endpoint, k.ID, k.Secret)
}

// Rclone returns the variables that give rclone the endpoint as "remote:".
func (k Key) Rclone() []string {
	const remote = "RCLONE_CONFIG_REMOTE_"
	return []string{remote + "TYPE=s3", remote + "PROVIDER=Other", remote + "ENDPOINT=" + k.Endpoint, remote + "ACCESS_KEY_ID=" + k.ID, remote + "SECRET_ACCESS_KEY=" + k.Secret}
}

// Mounted is a running "freshet mount".
type Mounted struct{ *exec.Cmd }

// Mount starts one as root, unless the flags name another user, and returns once it is ready. It keeps its cache beside the directory.
func Mount(binary, server, dir string, flags ...string) (Mounted, error) {
	command := exec.Command(binary, append([]string{"mount", dir, "--server", server, "--cache-dir", dir + ".cache"}, flags...)...)
	command.Env, command.Stderr = append(os.Environ(), "FRESHET_PASSWORD="+Password), os.Stderr
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err == nil {
		_, err = bufio.NewReader(output).ReadString('\n')
	}
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("the mount did not start: %w", command.Wait())
	}
	return Mounted{command}, err
}

// Stop unmounts it, and fails unless it exits with status 0.
func (m Mounted) Stop() error { return errors.Join(m.Process.Signal(syscall.SIGTERM), m.Wait()) }
