package rig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
)

// Reply is the answer to a call of Stream Load.
type Reply struct {
	Status, Message, Label, ExistingJobStatus, ErrorURL                         string
	NumberTotalRows, NumberLoadedRows, NumberFilteredRows, NumberUnselectedRows int64
	// State is that of get_load_state.
	State string
}

var loadClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// Call makes a call of Stream Load as root. Headers are names and values in turn.
func Call(method, url string, body io.Reader, headers ...string) (reply Reply, err error) {
	request, err := http.NewRequest(method, url, body)
	if err != nil {
		return reply, err
	}
	// A file goes with its length, as curl -T sends it.
	if file, ok := body.(*os.File); ok {
		info, err := file.Stat()
		if err != nil {
			return reply, err
		}
		request.ContentLength = info.Size()
	}
	request.SetBasicAuth("root", Password)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := loadClient.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return reply, cmp.Or(err, json.Unmarshal(content, &reply))
}

// Load loads a text into a table, given as database/name, and fails unless that succeeds.
func Load(server, table string, body io.Reader, headers ...string) error {
	reply, err := Call(http.MethodPut, server+"/api/"+table+"/_stream_load", body, headers...)
	if err == nil && reply.Status != "Success" {
		err = fmt.Errorf("%s: %s", reply.Status, reply.Message)
	}
	return err
}
