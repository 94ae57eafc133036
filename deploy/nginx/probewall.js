// Uses njs because auth_request runs before nginx reads the request body.
const ERRORS_BY_ACTION = {
    ban: { error: "This account is banned.", code: "account_banned" },
    refuse: { error: "This query was refused.", code: "query_refused" },
};
const CHECK_UNAVAILABLE_ERROR = { error: "The request could not be checked.", code: "check_unavailable" };

function sendJson(r, status, body) {
    r.headersOut["Content-Type"] = "application/json";
    r.return(status, body);
}

async function enforce(r) {
    const response = await r.subrequest("/probewall");
    if (response.status === 200) {
        const action = JSON.parse(response.responseText).action;
        if (action in ERRORS_BY_ACTION) {
            sendJson(r, 403, JSON.stringify(ERRORS_BY_ACTION[action]));
        } else {
            r.variables.probewall_action = action;
            r.internalRedirect("@api");
        }
    } else if ([400, 413, 415, 422, 429].includes(response.status)) {
        // Fail closed, or an attacker could bypass detection with bodies that probewall rejects.
        if (response.status === 429) {
            r.headersOut["Retry-After"] = response.headersOut["Retry-After"];
        }
        sendJson(r, response.status, response.responseText);
    } else {
        r.error(`probewall returned status ${response.status}`);
        r.headersOut["Retry-After"] = "1";
        sendJson(r, 503, JSON.stringify(CHECK_UNAVAILABLE_ERROR));
    }
}

export default { enforce };
