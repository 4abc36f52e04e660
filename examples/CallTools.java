import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

/** Lists and calls the calendar's tools in all three dialects. Run it with: java CallTools.java URL */
public class CallTools {
    static final HttpClient CLIENT = HttpClient.newHttpClient();
    static String base;

    public static void main(String[] args) throws Exception {
        base = args[0];
        send("/gbz185", """
            {"requestType": 1}""");
        send("/gbz185", """
            {"sessionId": "java", "toolInvokeList": [{"toolId": "add_schedule", "idempotencyKey": "weekly-47",
              "toolInputParam": {"date": "2025-11-20", "event": "周会"}}]}""");

        send("/function-call/tools", null);
        send("/function-call/invoke", """
            {"tool_id": "check_schedule", "call_params": {"date": "2025-11-20"}}""");

        send("/mcp", """
            {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}""");
        send("/mcp", """
            {"jsonrpc": "2.0", "id": 2, "method": "tools/call",
             "params": {"name": "check_schedule", "arguments": {"date": "2025-11-20"}}}""");
    }

    static void send(String path, String json) throws Exception {
        HttpRequest.Builder request = HttpRequest.newBuilder(URI.create(base + path));
        if (json != null) {
            request.header("Content-Type", "application/json").POST(HttpRequest.BodyPublishers.ofString(json));
        }
        if (System.getenv("TOOLWIRE_KEY") != null) {
            request.header("Authorization", "Bearer " + System.getenv("TOOLWIRE_KEY"));
        }
        HttpResponse<String> response = CLIENT.send(request.build(), HttpResponse.BodyHandlers.ofString());
        System.out.println(response.statusCode() + " " + response.body());
    }
}
