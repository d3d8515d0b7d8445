package s3

import (
	"cmp"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/versity/versitygw/s3api/middlewares"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/mount"
)

// maxObjectBytes is S3's limit for one request.
const maxObjectBytes = 5 << 30

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

func hashType(algorithm string) utils.HashType {
	return utils.HashType(strings.ToLower(algorithm))
}

// spooled passes step some content once all of that has come, with its checksum if it is given an algorithm.
func spooled(tree mount.Tree, algorithm string, fill func(io.Writer) error, step func(*mount.Spool, blob.Attributes) error) error {
	spool := tree.NewSpool()
	defer spool.Close()
	if algorithm == "" {
		if err := fill(spool); err != nil {
			return err
		}
		return step(spool, nil)
	}
	sum, err := utils.NewHash(hashType(algorithm))
	if err == nil {
		err = fill(io.MultiWriter(spool, sum))
	}
	if err != nil {
		return err
	}
	return step(spool, blob.Attributes{blob.ChecksumPrefix + strings.ToLower(algorithm): utils.Base64SumString(sum.Sum(nil))})
}

// receive is spooled for a request's body, which must have its length and pass each check that it carries. request has the checksum's header.
func receive(tree mount.Tree, request any, content io.Reader, length *int64, algorithm string, step func(*mount.Spool, blob.Attributes) error) error {
	if aws.ToInt64(length) > maxObjectBytes {
		return s3err.GetEntityTooLargeErr(*length, maxObjectBytes)
	}
	named, expected := blob.ChecksumIn(request).Checksum()
	if trailed, ok := content.(middlewares.ChecksumReader); ok {
		named = cmp.Or(strings.ToUpper(trailed.Algorithm()), named)
	}
	algorithm = cmp.Or(named, algorithm)
	return spooled(tree, algorithm, func(to io.Writer) error {
		buffer := buffers.Get().(*[256 << 10]byte)
		defer buffers.Put(buffer)
		// The library's checks come with the end of the body.
		read, err := io.CopyBuffer(to, io.LimitReader(content, aws.ToInt64(length)+1), buffer[:])
		if _, refused := errors.AsType[s3err.S3Error](err); !refused && (fault.Is(err, fault.Internal) || err == nil && read != aws.ToInt64(length)) {
			return s3err.GetAPIError(s3err.ErrIncompleteBody)
		}
		return err
	}, func(spool *mount.Spool, checksum blob.Attributes) error {
		if _, found := checksum.Checksum(); expected != "" && found != expected {
			return s3err.GetChecksumBadDigestErr(types.ChecksumAlgorithm(algorithm))
		}
		return step(spool, checksum)
	})
}
