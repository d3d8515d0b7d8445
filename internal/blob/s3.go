package blob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/freshetdb/freshet/internal/fault"
)

// An object of more than partBytes is sent in parts.
const partBytes = 64 << 20

// bucket is a store in S3.
type bucket struct {
	name      *string
	client    *s3.Client
	transport *http.Transport
}

func openS3(name string, properties map[string]string, patience time.Duration) (Store, error) {
	get := func(name string) string { return properties["aws.s3."+name] }
	for _, lending := range []string{"use_instance_profile", "use_aws_sdk_default_behavior", "iam_role_arn"} {
		if value := get(lending); value != "" && !strings.EqualFold(value, "false") {
			return nil, fault.New(fault.AccessDenied, "aws.s3.%s would lend you the server's credentials; give aws.s3.access_key and aws.s3.secret_key", lending)
		}
	}
	known := strings.Fields(`access_key secret_key session_token region endpoint enable_path_style_access enable_ssl use_instance_profile use_aws_sdk_default_behavior`)
	for i := range known {
		known[i] = "aws.s3." + known[i]
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: dialer(patience), DisableCompression: true, MaxIdleConnsPerHost: maxFetches}
	options := s3.Options{
		Region: cmp.Or(get("region"), "us-east-1"), Credentials: aws.AnonymousCredentials{},
		HTTPClient:                 &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired, ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
	}
	options.Retryer = retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxBackoff, o.RateLimiter = time.Second, ratelimit.None
		o.Retryables = slices.Insert(slices.Clone(o.Retryables), 0, retry.IsErrorRetryable(retry.IsErrorRetryableFunc(func(err error) aws.Ternary {
			if isSilence(err) {
				return aws.FalseTernary
			}
			return aws.UnknownTernary
		})))
	})
	if keys := (aws.Credentials{AccessKeyID: get("access_key"), SecretAccessKey: get("secret_key"), SessionToken: get("session_token")}); keys.AccessKeyID != "" {
		options.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return keys, nil })
	}
	if endpoint := cmp.Or(get("endpoint"), os.Getenv("AWS_ENDPOINT_URL")); endpoint != "" {
		if !strings.Contains(endpoint, "://") {
			endpoint = map[bool]string{true: "http://", false: "https://"}[strings.EqualFold(get("enable_ssl"), "false")] + endpoint
		}
		options.BaseEndpoint = &endpoint
	}
	options.UsePathStyle = strings.EqualFold(cmp.Or(get("enable_path_style_access"), fmt.Sprint(options.BaseEndpoint != nil)), "true")
	return &bucket{&name, s3.New(options), transport}, unknownProperty(properties, known...)
}

// useEnvironment takes the credentials and the region from where the AWS SDK finds them.
func (b *bucket) useEnvironment(ctx context.Context) error {
	found, err := config.LoadDefaultConfig(ctx)
	b.client = s3.New(b.client.Options(), func(options *s3.Options) {
		options.Credentials, options.Region = found.Credentials, cmp.Or(found.Region, options.Region)
	})
	return failure("find", "the server's credentials", err)
}

// plain leaves the store's own words of an error.
func plain(err error) error {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return fmt.Errorf("%s: %s", api.ErrorCode(), api.ErrorMessage())
	}
	return err
}

func hasStatus(err error, status int) bool {
	response, ok := errors.AsType[*smithyhttp.ResponseError](err)
	return ok && response.HTTPStatusCode() == status
}

func (b *bucket) Stat(ctx context.Context, key string) (Object, error) {
	head, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: b.name, Key: &key})
	if hasStatus(err, http.StatusNotFound) {
		return Object{}, fs.ErrNotExist
	} else if err != nil {
		return Object{}, plain(err)
	}
	return Object{Key: key, Size: aws.ToInt64(head.ContentLength), Modified: aws.ToTime(head.LastModified), Version: aws.ToString(head.ETag)}, nil
}

func (b *bucket) List(ctx context.Context, folder string) ([]Object, error) {
	return b.list(ctx, folder, new("/"))
}

func (b *bucket) list(ctx context.Context, folder string, delimiter *string) (objects []Object, err error) {
	prefix := strings.TrimPrefix(folder+"/", "/")
	err = b.pages(ctx, &s3.ListObjectsV2Input{Bucket: b.name, Prefix: &prefix, Delimiter: delimiter}, func(page []Object) bool {
		for _, object := range page {
			if key, slashed := strings.CutSuffix(object.Key, "/"); object.Folder || !slashed {
				object.Key = key
				objects = append(objects, object)
			}
		}
		return len(objects) <= maxObjects
	})
	if len(objects) > maxObjects {
		return nil, fault.New(fault.Limit, "the folder %s has more than %d objects", prefix, maxObjects)
	} else if err != nil {
		return nil, plain(err)
	}
	return objects, nil
}

func (b *bucket) Read(ctx context.Context, object Object, offset, length int64) (io.ReadCloser, string, error) {
	request := &s3.GetObjectInput{Bucket: b.name, Key: &object.Key}
	if length > 0 {
		request.Range = new(fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	}
	if object.Version != "" {
		request.IfMatch = &object.Version
	}
	got, err := b.client.GetObject(ctx, request)
	switch {
	case hasStatus(err, http.StatusPreconditionFailed), hasStatus(err, http.StatusRequestedRangeNotSatisfiable):
		return nil, "", Changed(object.Key)
	case hasStatus(err, http.StatusNotFound):
		return nil, "", readFailure(object.Key, fs.ErrNotExist)
	case err != nil:
		return nil, "", failure("read", object.Key, plain(err))
	}
	// Not every store honours a condition, or a range.
	version := aws.ToString(got.ETag)
	if object.Version != "" && strings.Trim(version, `"`) != strings.Trim(object.Version, `"`) || got.ContentLength != nil && *got.ContentLength != length {
		_ = got.Body.Close() // it was not read
		return nil, "", Changed(object.Key)
	}
	return &reader{from: got.Body, key: object.Key, left: length}, cmp.Or(object.Version, version), nil
}

func (b *bucket) Put(ctx context.Context, key string, content *io.SectionReader) (err error) {
	if content.Size() <= partBytes {
		_, err = b.client.PutObject(ctx, &s3.PutObjectInput{Bucket: b.name, Key: &key, Body: content})
	} else {
		err = b.putParts(ctx, key, Draft{Content: content})
	}
	return failure("write", key, plain(err))
}

func (b *bucket) Delete(ctx context.Context, key string) error {
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: b.name, Key: &key})
	return failure("delete", key, plain(err))
}

func (b *bucket) Close() { b.transport.CloseIdleConnections() }
